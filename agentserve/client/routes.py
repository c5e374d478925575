"""An agent's routes as one caller uses them: sending a message once, and following a session."""

import uuid
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from json import JSONDecodeError
from typing import Any, NamedTuple
from urllib.parse import quote

from agentserve.client.transports import Transport
from agentserve.client.wire import ApiError, Headers, json_of, request_options
from agentserve.text.sanitize import clean


class Sent(NamedTuple):
    """The answer to a message, and the stream of its events if that came with it."""

    accepted: Any
    events: AsyncGenerator[Any] | None


@dataclass(frozen=True)
class Routes:
    transport: Transport
    prefix: str = ""
    headers: Headers = field(default_factory=dict)

    def as_user(self, user: str | int | None) -> "Routes":
        if user is None:
            return self
        if user == "":
            raise ValueError("user is empty. Give a customer's id, or None to act as yourself.")
        return replace(self, headers={"X-Agent-User": quote(str(user), safe="")})

    def path(self, *parts: str) -> str:
        """The route below the agent's `/v1`, with each part as one segment."""
        # An id of ".." would otherwise be resolved, and name another route.
        quoted = (quote(clean(part), safe="").replace(".", "%2E") for part in parts)
        return "/".join([self.prefix, "v1", *quoted])

    async def get(self, *parts: str, **query: Any) -> Any:
        request = request_options(None, self.headers, query)
        return json_of(await self.transport.send("GET", self.path(*parts), True, **request))

    async def post(self, *parts: str, body: Any = None, key: str | None = None) -> Any:
        """Only a request with a key is repeated."""
        headers = {**self.headers, "Idempotency-Key": key} if key else self.headers
        request = request_options(body, headers, {})
        return json_of(await self.transport.send("POST", self.path(*parts), bool(key), **request))

    async def send(
        self, session_id: str | None, body: Mapping[str, Any], key: str | None = None
    ) -> Any:
        key = key or uuid.uuid4().hex
        if session_id is None:
            return await self.post("session", body=body, key=key)
        body = _continuing(await self.get("session", session_id), body)
        return await self.post("session", session_id, body=body, key=key)

    async def take_turn(
        self, session_id: str | None, body: Mapping[str, Any], key: str | None
    ) -> Sent:
        """Send a message that answers the open question, or else queues and interrupts nobody."""
        key = key or uuid.uuid4().hex
        if session_id is None:
            return await self._send_for_stream("session", body=body, key=key)
        send = partial(self._send_for_stream, "session", session_id, key=key)
        while True:
            session = await self.get("session", session_id)
            plain = _continuing(session, body)
            queued = {**plain, "whenBusy": "queue"}
            now, other = (plain, queued) if session["waitingFor"] == "question" else (queued, plain)
            try:
                return await send(body=now)
            except ApiError as error:
                # The key's first request may have found the session in the other state.
                if error.code == "idempotency_conflict":
                    return await send(body=other)
                if error.code != "stale_token":
                    raise

    async def _send_for_stream(self, *parts: str, body: Mapping[str, Any], key: str) -> Sent:
        headers = {**self.headers, "Idempotency-Key": key}
        lines = self.transport.lines(self.path(*parts), headers, {**body, "stream": True})
        try:
            accepted = await anext(lines, None)
        except JSONDecodeError:
            accepted = None
        except ApiError as error:
            if not error.passing:
                raise
            accepted = None
        if accepted:
            return Sent(accepted, lines)
        # A plain request is repeated until it is answered, and says what is wrong with an answer.
        return Sent(await self.post(*parts, body=body, key=key), None)

    async def follow(
        self,
        session_id: str,
        index: int,
        on_drop: Callable[[ApiError], None] = lambda _: None,
        opened: AsyncGenerator[Any] | None = None,
    ) -> AsyncGenerator[Any]:
        """Yield each event from `index` once, across reconnections, until the session waits."""
        path = self.path("session", session_id, "stream")
        while True:
            lines = opened or self.transport.lines(
                path, self.headers, startIndex=index, until="idle"
            )
            opened = None
            try:
                async with aclosing(lines):
                    async for event in lines:
                        index = event["index"] + 1
                        yield event
            except ApiError as error:
                if not error.passing:
                    raise
                on_drop(error)
            # A server that shuts down ends its streams cleanly too, so the end proves nothing.
            session = await self.get("session", session_id)
            if session["status"] not in ("queued", "running") and session["nextIndex"] <= index:
                return
            await self.transport.pause()


def _continuing(session: Any, body: Mapping[str, Any]) -> dict[str, Any]:
    if not (token := session.get("continuationToken")):
        why = f"You may read session {session['sessionId']}, but not continue it."
        raise ApiError("forbidden", why)
    return {**body, "continuationToken": token}
