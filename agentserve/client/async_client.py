"""`agentserve.AsyncClient`. `Client` runs these same methods with no event loop."""

import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self

from agentserve.client.results import Decided, Output, PendingApproval, Result
from agentserve.client.routes import Routes
from agentserve.client.transports import AsyncTransport
from agentserve.client.wire import RETRY_SECONDS
from agentserve.sdk.events import Event, TurnCompleted, TurnFailed, TurnStarted, parse_event
from agentserve.sdk.files import File

UserId = str | int | None


class AsyncClient:
    """Calls the agent at `url`, which ends in its slug. A refusal raises `ApiError`.

    While the server cannot be reached, a request is repeated for `retry_seconds`.
    """

    def __init__(
        self, url: str, token: str | None = None, *, retry_seconds: float = RETRY_SECONDS
    ) -> None:
        self._routes = Routes(AsyncTransport(url, token, retry_seconds))

    @classmethod
    def over(cls, routes: Routes) -> Self:
        client = cls.__new__(cls)
        client._routes = routes
        return client

    async def run(
        self,
        message: str,
        *,
        user: UserId = None,
        output: Output | None = None,
        session_id: str | None = None,
        attachments: Sequence[File] = (),
        idempotency_key: str | None = None,
    ) -> Result:
        """Send a message, and return when its turn has ended or waits for a person."""
        routes = self._routes.as_user(user)
        sent, opened = await routes.take_turn(
            session_id, _body(message, output, attachments), idempotency_key
        )
        log = [event async for event in _turn_events(routes, sent, opened)]
        if sent["startIndex"] and not (log and _ends(log[-1], sent["turnId"])):
            log = await _whole_log(routes, sent["sessionId"])  # It may wait behind another turn.
        return Result.of(log, sent["turnId"], output)

    async def stream(
        self,
        message: str,
        *,
        user: UserId = None,
        output: Output | None = None,
        session_id: str | None = None,
        attachments: Sequence[File] = (),
        idempotency_key: str | None = None,
    ) -> AsyncGenerator[Event]:
        """Send a message, and yield each event of its turn once, however often the line breaks."""
        routes = self._routes.as_user(user)
        sent, opened = await routes.take_turn(
            session_id, _body(message, output, attachments), idempotency_key
        )
        async with aclosing(_turn_events(routes, sent, opened)) as events:
            async for event in events:
                if event.turn_id in (sent["turnId"], None):
                    yield event

    async def wait(
        self, session_id: str, *, user: UserId = None, output: Output | None = None
    ) -> Result:
        """Return the session's latest turn once nothing runs, as after `decide` or `answer`."""
        log = await _whole_log(self._routes.as_user(user), session_id)
        begun = (e for e in reversed(log) if isinstance(e.data, TurnStarted | TurnFailed))
        return Result.of(log, next(begun, log[-1]).turn_id, output)

    async def approvals(
        self, session_id: str | None = None, *, user: UserId = None
    ) -> list[PendingApproval]:
        """List the pending approvals of one session, or of the agent."""
        within = () if session_id is None else ("session", session_id)
        listed = await self._routes.as_user(user).get(*within, "approvals")
        return [PendingApproval.model_validate(each) for each in listed["approvals"]]

    async def decide(
        self,
        session_id: str,
        call_id: str,
        decision: str,
        reason: str | None = None,
        *,
        input: Mapping[str, Any] | None = None,
        revision: int = 0,
        user: UserId = None,
    ) -> Decided:
        """Give a call `approve` or `deny`.

        `input` has new values for editable fields, and `revision` is the one that was read.
        """
        given = {"decision": decision, "reason": reason, "revision": revision}
        body = {name: value for name, value in given.items() if value}
        decided = await self._routes.as_user(user).post(
            *("session", session_id, "approvals", call_id),
            body=body | ({"input": dict(input)} if input else {}),
        )
        return Decided.model_validate(decided)

    async def answer(
        self,
        session_id: str,
        call_id: str,
        answer: str,
        *,
        attachments: Sequence[File] = (),
        user: UserId = None,
    ) -> None:
        """Answer a question that the agent has asked."""
        body = {"answer": answer, "attachments": list(attachments)}
        await self._routes.as_user(user).post(
            "session", session_id, "questions", call_id, body=body
        )

    async def stop(self, session_id: str, *, user: UserId = None) -> None:
        """Interrupt the session's running and queued turns."""
        await self._routes.as_user(user).post("session", session_id, "stop", key=uuid.uuid4().hex)

    async def download(self, file_id: str, *, user: UserId = None) -> bytes:
        routes = self._routes.as_user(user)
        path = routes.path("files", file_id)
        return (await routes.transport.send("GET", path, True, headers=routes.headers)).content

    async def close(self) -> None:
        await self._routes.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _body(message: str, output: Output | None, attachments: Sequence[File]) -> dict[str, Any]:
    body: dict[str, Any] = {"message": message, "attachments": list(attachments)}
    if output is not None:
        body["outputSchema"] = output.model_json_schema() if isinstance(output, type) else output
    return body


def _ends(event: Event, turn_id: str) -> bool:
    return event.turn_id == turn_id and isinstance(event.data, TurnCompleted | TurnFailed)


async def _turn_events(
    routes: Routes, sent: Any, opened: AsyncGenerator[Any] | None
) -> AsyncGenerator[Event]:
    """Turns that others have queued behind this one are not waited for."""
    records = routes.follow(sent["sessionId"], sent["startIndex"], opened=opened)
    async with aclosing(records):
        async for record in records:
            if event := parse_event(record):
                yield event
                if _ends(event, sent["turnId"]):
                    return


async def _whole_log(routes: Routes, session_id: str) -> list[Event]:
    return [event async for each in routes.follow(session_id, 0) if (event := parse_event(each))]
