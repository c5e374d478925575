"""Stands in the server for an author's function or output type, which are in the host."""

from dataclasses import dataclass
from typing import Any

from agentserve.harness.calls.threads import RemoteFunction, RemoteJob
from agentserve.host import calls, manifest
from agentserve.host.parent.calling import large_answers
from agentserve.host.parent.calling.host_call import HostCall
from agentserve.host.parent.host import Host
from agentserve.host.parent.stand_ins import arguments
from agentserve.sdk.channels.requests import Fields, Request, Response
from agentserve.sdk.channels.route_input import RouteInput
from agentserve.sdk.context import Context
from agentserve.sdk.validation.output import CheckedAnswer, OutputType


class HostedFunction(RemoteFunction):
    def __init__(self, host: Host, function: manifest.Function, *, lasting: bool = False) -> None:
        self.host, self.function, self._lasting = host, function, lasting
        self.__name__ = function.name or "handler"

    def job(self, /, *args: Any, **kwargs: Any) -> RemoteJob:
        message = calls.CallFunction(self.function, [*map(arguments.argument, args)], kwargs)
        ctx = next((each for each in args if isinstance(each, Context)), None)
        # With no context it only answers a question, such as whether a call needs approval.
        call = _FunctionCall(self.host, message, ctx, repeatable=not ctx, lasting=self._lasting)
        call.harmless = not ctx
        call.request = next((each for each in args if isinstance(each, Request)), None)
        return call


@dataclass
class _FunctionCall(HostCall[Any]):
    request: Request | None = None

    async def result(self, seconds: float | None = None) -> Any:
        returned: calls.Returned = await super().result(seconds)
        # What an auth function has read may be a credential, and is then not stored.
        if self.request and isinstance(self.request.headers, Fields):
            self.request.headers.asked.update(returned.headers_read)
        if self.request and isinstance(self.request.query, Fields):
            self.request.query.asked.update(returned.query_read)
        return returned.value


class HostedRoute(HostedFunction):
    """It is called with the context, if the route takes one, and the request's `RouteInput`."""

    def job(self, /, *args: Any, **kwargs: Any) -> RemoteJob:
        ctx: Context | None = args[0]
        given: RouteInput = args[1]
        message = calls.RunRoute(self.function, arguments.context(ctx) if ctx else None, given)
        return _RouteCall(self.host, message, ctx)


class _RouteCall(HostCall[Any]):
    async def result(self, seconds: float | None = None) -> Any:
        answer: calls.RouteAnswer | None = await super().result(seconds)
        if answer and self.pieces:
            return await self._large(answer)
        if answer is None or answer.status is None:
            return answer and answer.json
        body = answer.content.value if answer.content else answer.json
        return Response(body, answer.status, answer.headers)

    async def _large(self, answer: calls.RouteAnswer) -> Response:
        if not answer.content:
            body, kind = (await large_answers.masked_json(self.pieces)).data, "application/json"
        else:
            body, is_text = await large_answers.joined(self.pieces), answer.content.text is not None
            kind = "text/plain; charset=utf-8" if is_text else "application/octet-stream"
        return Response(body, answer.status or 200, {"Content-Type": kind} | answer.headers)


class HostedOutput(OutputType):
    def __init__(self, host: Host, file: str, schema: dict[str, Any]) -> None:
        self._host, self._file, self.schema = host, file, schema

    async def check(self, text: str) -> CheckedAnswer:
        message = calls.CheckAnswer(self._file, text)
        return await HostCall(self._host, message, repeatable=True).result()
