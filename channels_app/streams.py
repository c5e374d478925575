"""A session's events, live: NDJSON and SSE over HTTP, and the WebSocket.

They are consumers, so an open stream holds no thread and no database connection.
"""

import asyncio
import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property

from channels.consumer import AsyncConsumer

from agentserve.access import revocation
from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.access.end_users.request_limits import delay_refusal, open_stream
from agentserve.access.end_users.visibility import refusal_for, shown_answer
from agentserve.catalog import catalog
from agentserve.web.errors import DATABASE_DOWN, Refusal
from agentserve.web.json import read_query
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Receive, Scope, Send, make_request, send_response
from agentserve.web.routes import NDJSON, SSE
from sessions.api.event_lines import line_for
from sessions.api.schemas import Accepted, StreamQuery
from sessions.log.fanout import Follower, Head, fanout, is_idle
from sessions.log.records import Record
from sessions.ownership import find_session

HEARTBEAT_SECONDS = 15


class StreamingConsumer(AsyncConsumer):  # type: ignore[misc]
    """Runs `respond` until that ends or the reader leaves."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Channels' own dispatch would hop to a thread for each message, and miss a disconnect
        # while a handler runs.
        self.scope, self.base_send = scope, send
        streaming = asyncio.create_task(self.respond())
        watching = asyncio.create_task(_until_disconnect(receive))
        watching.add_done_callback(lambda _: streaming.cancel())
        try:
            await streaming
        except asyncio.CancelledError:
            if not watching.done():
                raise
        finally:
            watching.cancel()

    async def respond(self) -> None: ...

    async def start(
        self, content_type: str, more: Mapping[str, str] | None = None, text: str = ""
    ) -> None:
        headers = {
            "content-type": content_type,
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
            "x-accel-buffering": "no",
            **(more or {}),
        }
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": 200, "headers": encoded})
        await self.write(text)  # Daphne holds the headers back until the first write.

    async def write(self, text: str) -> None:
        await self.send({"type": "http.response.body", "body": text.encode(), "more_body": True})


class EventStream(StreamingConsumer):
    """Follows a session until the reader leaves. Subclasses frame the events."""

    caller: Caller
    until_idle = False

    def __init__(self, slug: str, session_id: str) -> None:
        self.slug, self.session_id = slug, session_id

    @cached_property
    def wants_sse(self) -> bool:
        return any(n == b"accept" and SSE.encode() in v for n, v in self.scope["headers"])

    async def respond(self) -> None:
        with fanout.follow(self.session_id, 0) as follower, ExitStack() as counted:
            try:
                head, records = await in_pool(self._open, follower)
                counted.enter_context(open_stream(self.caller))
            except Exception as error:
                refusal = refusal_for(caller := vars(self).get("caller"), error)
                await delay_refusal(caller, refusal.status)
                await self.refuse(refusal)
                return
            follower.notify(head, records)
            await self.begin()
            await self.relay(follower)

    async def relay(self, follower: Follower) -> None:
        with revocation.watch(self.caller, self._readmit, lambda: follower.notify(None)) as watch:
            while not (follower.ended or (self.until_idle and follower.at_rest)):
                records = await follower.next(HEARTBEAT_SECONDS)
                if not watch.refusal:
                    await self.emit(records)
        await (self.cut_off(watch.refusal) if watch.refusal else self.finish())

    def _open(self, follower: Follower) -> tuple[Head, list[Record]]:
        head = self._admit()
        query = self.request.GET.dict()
        if self.wants_sse and (seen := self.request.META.get("HTTP_LAST_EVENT_ID")):
            if not (seen.isascii() and seen.isdigit() and len(seen) < 11):
                raise Refusal("invalid_request", "Last-Event-ID: It must be an event's index.")
            query["startIndex"] = str(int(seen) + 1)
        wanted = read_query(StreamQuery, query)
        follower.position, self.until_idle = wanted.start_index, wanted.until == "idle"
        return head, follower.read_page(head)

    def _admit(self) -> Head:
        self.request = make_request(self.scope | {"method": "GET"})
        self.caller = admit(self.request, self.slug, end_users=True)
        return self.read_head()

    def read_head(self) -> Head:
        slug = catalog.get(self.slug).slug
        session = find_session(slug, self.session_id, self.caller, "view_any")
        return Head(session.next_index, is_idle(session.status))

    def _readmit(self) -> Caller:
        self._admit()
        return self.caller

    def line(self, record: Record) -> str:
        return line_for(self.caller, self.slug, record)

    async def refuse(self, refusal: Refusal) -> None: ...

    async def begin(self) -> None: ...

    async def emit(self, records: Iterable[Record]) -> None: ...

    async def finish(self) -> None: ...

    async def cut_off(self, refusal: Refusal) -> None:
        await self.finish()


class HttpStream(EventStream):
    async def refuse(self, refusal: Refusal) -> None:
        response = refusal.response()
        await send_response(self.base_send, response, response.content)

    async def begin(self) -> None:
        await self.start(SSE if self.wants_sse else NDJSON)

    async def emit(self, records: Iterable[Record]) -> None:
        if self.wants_sse:
            await self.write(
                "".join(f"id: {r.index}\ndata: {self.line(r)}\n\n" for r in records) or ":\n\n"
            )
        else:
            await self.write("\n".join(map(self.line, records)) + "\n")

    async def finish(self) -> None:
        await self.send({"type": "http.response.body"})


class AnswerStream(HttpStream):
    """Answers a send with what it would answer anyway, and then with its events."""

    until_idle = True

    def __init__(self, caller: Caller, slug: str, accepted: Accepted) -> None:
        super().__init__(slug, accepted.session_id)
        self.caller, self.accepted = caller, accepted

    async def respond(self) -> None:
        start = self.accepted.start_index
        following = fanout.follow(self.session_id, start, expected=True)
        with following as follower, ExitStack() as counted:
            await self.begin()
            try:
                counted.enter_context(open_stream(self.caller))
                if follower.head.next_index <= start:
                    follower.notify(*await in_pool(self._first_page, follower))
            except (Refusal, *DATABASE_DOWN):
                # The message is stored, so nothing is refused now. The reader resumes by index.
                return await self.finish()
            await self.relay(follower)

    def _first_page(self, follower: Follower) -> tuple[Head, list[Record]]:
        head = self.read_head()
        return head, follower.read_page(head)

    async def begin(self) -> None:
        if self.caller.is_end_user:
            answer = shown_answer(self.slug, self.accepted)
        else:
            answer = self.accepted.model_dump_json()
        if self.wants_sse:
            await self.start(SSE, text=f"event: accepted\ndata: {answer}\n\n")
        else:
            await self.start(NDJSON, text=f"{answer}\n")


class WebSocketStream(EventStream):
    async def refuse(self, refusal: Refusal) -> None:
        if refusal.status in (401, 403):
            await self.send({"type": "websocket.close"})  # The handshake fails with 403.
            return
        # A browser cannot read a failed handshake, so an admitted caller is told in a frame.
        await self.begin()
        await self.cut_off(refusal)

    async def cut_off(self, refusal: Refusal) -> None:
        await self.send({"type": "websocket.send", "text": json.dumps(refusal.envelope())})
        await self.send({"type": "websocket.close", "code": 4000 + refusal.status})

    async def begin(self) -> None:
        await self.send({"type": "websocket.accept"})

    async def emit(self, records: Iterable[Record]) -> None:
        for record in records:
            await self.send({"type": "websocket.send", "text": self.line(record)})

    async def finish(self) -> None:
        await self.send({"type": "websocket.close", "code": 1000})


async def _until_disconnect(receive: Receive) -> None:
    while not (await receive())["type"].endswith(".disconnect"):
        pass
