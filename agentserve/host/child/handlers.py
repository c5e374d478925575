"""Answers the server's calls, by running the agent's code."""

import asyncio
import os
import sys
from collections import OrderedDict
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any, cast
from urllib.parse import quote

from agentserve.agent_files import django_setup, readers
from agentserve.agent_files.modules import Modules
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.calls.checked import CheckedCall, check_call
from agentserve.harness.calls.execution import Raised, run_tool
from agentserve.harness.calls.results import is_large, off_loop, to_json
from agentserve.harness.calls.threads import AuthorCall, call_author, run_validators, wrap_calls
from agentserve.host import calls
from agentserve.host.child import large_answers, spawned_workers
from agentserve.host.child.arguments import Arguments
from agentserve.host.child.debugging import breakpoints
from agentserve.host.child.import_watch import ImportWatch
from agentserve.host.child.registry import Registry
from agentserve.host.child.server_link import Handler, ServerLink, current_call
from agentserve.host.errors import NeverBegan, without_our_frames
from agentserve.host.file_transfer import send_files
from agentserve.host.manifest import DJANGO, Entry, FileManifest
from agentserve.host.wire import Message
from agentserve.masking import maskers
from agentserve.sdk.channels.exceptions import GiveUp
from agentserve.sdk.channels.requests import Request, Response
from agentserve.sdk.channels.route_input import Part
from agentserve.sdk.django_project import Django
from agentserve.sdk.files import File
from agentserve.sdk.sandbox import ScriptTool
from agentserve.sdk.tools.decorator import InvalidInput
from agentserve.sdk.validation.output import CheckedAnswer

# A call that waits for a person never comes for its arguments, so the oldest are dropped.
_KEPT_CHECKS = 256


class Handlers:
    def __init__(self, server: ServerLink) -> None:
        self._server = server
        self._imports = ImportWatch()
        self._checked: OrderedDict[int, CheckedCall] = OrderedDict()
        self.by_message: dict[type[Message[Any]], Handler] = {
            calls.Start: self.start,
            calls.SetUpBreakpoints: self.set_up_breakpoints,
            calls.ChangeSecrets: self.change_secrets,
            calls.ReadFile: self.read_file,
            calls.SetUpDjango: self.set_up_django,
            calls.FindImport: self.find_import,
            calls.CheckInput: self.check_input,
            calls.NeedsApproval: self.needs_approval,
            calls.StubResult: self.stub_result,
            calls.RunTool: self.run_tool,
            calls.CheckAnswer: self.check_answer,
            calls.CallFunction: self.call_function,
            calls.RunRoute: self.run_route,
        }

    async def start(self, given: calls.Start) -> None:
        maskers.register_env(os.environ)
        self._modules = Modules(Snapshot(given.root, ProblemReport(), given.files))
        spawned_workers.share_folder(given.root)
        self._registry = Registry(self._modules.package)
        self._arguments = Arguments(self._server, self._registry)

    async def set_up_breakpoints(self, given: calls.SetUpBreakpoints) -> None:
        breakpoints.install(given.slug, given.terminal)

    async def change_secrets(self, given: calls.ChangeSecrets) -> None:
        self._arguments.secrets(given.secrets)

    async def read_file(self, asked: calls.ReadFile) -> FileManifest:
        # On a thread, since an import may run a loop of its own, or query a database.
        read = partial(self._read_file, asked)
        return cast(FileManifest, await call_author(self._imports.run, read))

    def _read_file(self, asked: calls.ReadFile) -> FileManifest:
        view, entry = self._modules.within(asked.folder), None
        report = view.snapshot.report
        if (declared := readers.BY_KIND[asked.kind].read(view, asked.file)) is not None:
            with view.reporting(asked.file):
                entry = self._registry.describe(report.real(asked.file), declared)
        return self._manifest(asked, entry)

    async def set_up_django(self, asked: calls.SetUpDjango) -> FileManifest:
        maskers.register_env(asked.secrets, asked.secrets)
        project = Django.model_validate(asked.project)
        set_up = partial(django_setup.set_up, self._modules, asked.file, project, asked.secrets)
        if await call_author(self._imports.run, set_up):
            from agentserve.host.child.django_calls import DjangoCalls

            wrap_calls(DjangoCalls())
        return self._manifest(calls.ReadFile("agent/", asked.file, DJANGO), None)

    async def find_import(self, asked: calls.FindImport) -> str:
        return self._imports.place(self._modules.snapshot.root)

    def _manifest(self, asked: calls.ReadFile, entry: Entry | None) -> FileManifest:
        report = self._modules.snapshot.report
        problems, warnings = report.problems.copy(), report.warnings.copy()
        report.problems.clear()
        report.warnings.clear()
        variables = sorted(self._imports.variables)
        return FileManifest(
            asked.folder, asked.file, asked.kind, entry, problems, warnings, variables
        )

    async def check_input(self, asked: calls.CheckInput) -> calls.CheckedInput:
        call = await self._checked_call(asked.call)
        self._checked[asked.call.ticket] = call
        if len(self._checked) > _KEPT_CHECKS:
            self._checked.popitem(last=False)
        return calls.CheckedInput(
            None if call.input is asked.call.input else call.input,
            await call.to_show() if asked.show else None,
            call.arguments if isinstance(call.tool.options, ScriptTool) else {},
        )

    async def needs_approval(self, asked: calls.NeedsApproval) -> bool:
        return await (await self._checked_call(asked.call)).needs_approval()

    async def stub_result(self, asked: calls.StubResult) -> Any:
        return await (await self._checked_call(asked.call)).stub_result()

    async def run_tool(self, asked: calls.RunTool) -> calls.ToolOutcome:
        try:
            call = await self._checked_call(asked.call)
        except InvalidInput as error:
            return calls.ToolOutcome("failed", f"The call did not run. {error}")
        self._checked.pop(asked.call.ticket, None)
        if asked.ctx.span and (spans := _spans()):
            spans.enter(self._server, asked.ctx.span)
        ctx, limit = self._arguments.context(asked.ctx), asked.max_output
        run = self._to_its_end
        done = await run_tool(call.tool, call.arguments, ctx, max_output=limit, run=run)
        try:
            files = await send_files(
                partial(self._server.ask, within=current_call.get()), done.files
            )
            if limit < sys.maxsize or not is_large(done.output):
                return calls.ToolOutcome(done.status, done.output, files)
            await large_answers.send(self._server, done.output, as_json=True)
        except ValueError as error:
            unsent = f"{call.tool.name} did run, but its result cannot be sent. {error}"
            return calls.ToolOutcome("failed", unsent)
        return calls.ToolOutcome(done.status, None, files)

    async def check_answer(self, asked: calls.CheckAnswer) -> CheckedAnswer:
        return await run_validators(self._registry.outputs[asked.file].check_here, asked.text)

    async def call_function(self, asked: calls.CallFunction) -> calls.Returned:
        function, convert = self._registry.find(asked.function)
        arguments = [await self._argument(each) for each in asked.arguments]
        call = AuthorCall(function, *arguments, **asked.keywords)
        returned = calls.Returned(convert(await self._result(call)))
        if arguments and isinstance(request := arguments[0], Request):
            returned.headers_read = sorted(getattr(request.headers, "asked", ()))
            returned.query_read = sorted(getattr(request.query, "asked", ()))
        return returned

    async def run_route(self, asked: calls.RunRoute) -> calls.RouteAnswer | None:
        route = self._registry.routes.get(asked.function.ref)
        if not (route and route.function):
            raise GiveUp(f"The agent no longer has the route {asked.function.name}.")
        arguments = await call_author(route.arguments, asked.input)
        if asked.ctx:
            arguments["ctx"] = self._arguments.context(asked.ctx)
        value = await self._result(AuthorCall(route.function, **arguments))
        try:
            return None if value is None else await self._route_answer(value)
        except (TypeError, ValueError) as error:
            raise GiveUp(f"The route did run, but its result cannot be sent. {error}") from None

    async def _argument(self, given: calls.Argument) -> Any:
        if isinstance(given, calls.ToolInputArgument):
            return (await self._checked_call(given.call)).policy_input()
        return self._arguments.value(given)

    async def _checked_call(self, call: calls.ToolInput) -> CheckedCall:
        if kept := self._checked.get(call.ticket):
            return kept
        if (tool := self._registry.tools.get(call.tool.ref)) is None:
            raise InvalidInput(f"The agent no longer has the tool {call.tool.name}.")
        return await check_call(tool, call.input, call.shown)

    async def _to_its_end(self, call: AuthorCall) -> Any:
        """Even when cancelled, end only after the author's code has, so the server can tell."""
        call.on_begin = self._server.begin
        try:
            value = await call.run()
        except BaseException as error:
            await self._raise_if_given_up(call)
            raise Raised(without_our_frames(error)) from None
        await self._raise_if_given_up(call)
        return value

    async def _raise_if_given_up(self, call: AuthorCall) -> None:
        if call.never_began:
            raise NeverBegan from None
        if self._server.call_is_cancelled:
            if not call.abandoned:
                raise asyncio.CancelledError from None
            await call.thread_ended()
            raise RuntimeError("The call ended after it was cancelled.") from None

    async def _result(self, call: AuthorCall) -> Any:
        try:
            return await self._to_its_end(call)
        except Raised as raised:
            error = raised.error
        try:
            if isinstance(error, Exception):
                raise error
            # SystemExit would stop the loop, so it goes as an ordinary exception of that name.
            raise type(type(error).__name__, (Exception,), {})(*error.args) from error
        finally:
            del error  # Its traceback refers to this frame, which holds the arguments.

    async def _route_answer(self, value: Any) -> calls.RouteAnswer:
        """A large body goes in pieces, and the answer keeps only its kind."""
        if isinstance(value, File):
            value = _as_download(value)
        answer, body = calls.RouteAnswer(), value
        if isinstance(value, Response):
            headers = {str(name): str(text) for name, text in value.headers.items()}
            answer, body = calls.RouteAnswer(status=value.status, headers=headers), value.body
        as_json = not (isinstance(value, Response) and isinstance(body, str | bytes))
        if as_json:
            body = await off_loop(lambda given: maskers.mask(to_json(given)), body)
        if is_large(body):
            await large_answers.send(self._server, body, as_json=as_json)
            body = None if as_json else body[:0]
        if as_json:
            return replace(answer, json=body)
        return replace(answer, content=Part(data=body) if isinstance(body, bytes) else Part(body))


def _as_download(file: File) -> Response:
    disposition = f"attachment; filename*=utf-8''{quote(file.name)}"
    headers = {"Content-Type": file.media_type, "Content-Disposition": disposition}
    return Response(file.data, headers=headers | {"X-Content-Type-Options": "nosniff"})


@cache
def _spans() -> ModuleType | None:
    try:
        from agentserve.host.child.tracing import spans
    except ImportError:  # The agent's own interpreter has no OpenTelemetry.
        return None
    return spans
