"""An agent's routes as one caller uses them: sending a message once, and following a session."""

import uuid
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from agentserve.client.transports import Transport
from agentserve.client.wire import ApiError, Headers, json_of, request_options
from agentserve.text.sanitize import clean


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
        return await self._follow_up(await self.get("session", session_id), body, key)

    async def take_turn(
        self, session_id: str | None, body: Mapping[str, Any], key: str | None
    ) -> Any:
        """Send a message that answers the open question, or else queues and interrupts nobody."""
        if session_id is None:
            return await self.send(None, body, key)
        key = key or uuid.uuid4().hex
        while True:
            session = await self.get("session", session_id)
            queued = {**body, "whenBusy": "queue"}
            now, other = (body, queued) if session["waitingFor"] == "question" else (queued, body)
            try:
                return await self._follow_up(session, now, key)
            except ApiError as error:
                # The key's first request may have found the session in the other state.
                if error.code == "idempotency_conflict":
                    return await self._follow_up(session, other, key)
                if error.code != "stale_token":
                    raise

    async def _follow_up(self, session: Any, body: Mapping[str, Any], key: str) -> Any:
        session_id = session["sessionId"]
        if not (token := session.get("continuationToken")):
            raise ApiError("forbidden", f"You may read session {session_id}, but not continue it.")
        body = {**body, "continuationToken": token}
        return await self.post("session", session_id, body=body, key=key)

    async def follow(
        self, session_id: str, index: int, on_drop: Callable[[ApiError], None] = lambda _: None
    ) -> AsyncGenerator[Any]:
        """Yield each event from `index` once, across reconnections, until the session waits."""
        path = self.path("session", session_id, "stream")
        while True:
            lines = self.transport.lines(path, self.headers, startIndex=index, until="idle")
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
