"""Answers a request with a turn, as server-sent events or whole, in a protocol's own words."""

import asyncio
import json
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse

from agentserve import node_health
from agentserve.access import revocation
from agentserve.access.callers import Caller
from agentserve.access.end_users.request_limits import delay_refusal, open_stream
from agentserve.access.end_users.visibility import refusal_for
from agentserve.sdk import events
from agentserve.web.errors import Refusal
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import send_response
from channels_app.protocols.turn_events import (
    Ending,
    Waiting,
    decidable_calls,
    open_requests,
    shown,
)
from channels_app.streams import HEARTBEAT_SECONDS, StreamingConsumer
from sessions.actions.send import Sent
from sessions.history.deferred_calls import is_deferred
from sessions.log.fanout import Follower, Head, fanout, is_idle
from sessions.log.records import Record
from sessions.ownership import find_session

_LAST_ANSWER_SECONDS = 2
_MOST_UNANSWERED = 1000

_open: dict[Follower, asyncio.Task[Any]] = {}
_unanswered: dict[str, None] = {}
"""The latest turns whose reader left before the end."""


def frame(data: Any, event: str = "") -> str:
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class Translator:
    """Turns one turn into a protocol's frames. It runs on the event loop, so it must not block."""

    headers: dict[str, str] = {}

    def begin(self) -> Iterable[str]:
        return ()

    def event(self, data: events.EventData) -> Iterable[str]:
        """Take each of the turn's events that the caller may see, short of its ending."""
        return ()

    def to_confirm(self) -> Collection[str]:
        """Name the calls with `wait=False` that it wants in a `Waiting`, if they are still open."""
        return ()

    def end(self, ending: Ending) -> Iterable[str]:
        return ()

    def whole(self, ending: Ending | None) -> HttpResponse:
        """Answer a request that is not streamed. With no ending, the turn is still under way."""
        raise NotImplementedError

    def refused(self, refusal: Refusal) -> HttpResponse:
        """Answer a request that is refused before its first frame."""
        return refusal.response()


@dataclass(frozen=True)
class Reading:
    """Which turn to read, from `sent.start_index`, and how."""

    sent: Sent
    stream: bool = True
    wait: bool = True
    """If not, it ends with what the log has now."""
    waits_from: float = math.inf
    """From this index on it ends where the turn waited for a person, though that is over by now."""
    with_earlier_turns: bool = False
    """The translator also gets the events of the turns before it, with their endings."""
    late: Sequence[Sent] = ()
    """Turns that decisions on calls with `wait=False` started, which belong to the same reply."""

    @property
    def start_index(self) -> int:
        return min(each.start_index for each in (self.sent, *self.late))

    @property
    def last_turn_id(self) -> str:
        return max([self.sent, *self.late], key=lambda each: each.start_index).turn_id

    def has(self, record: Record) -> bool:
        if record.turn_id == self.sent.turn_id:
            return record.index >= self.sent.start_index
        return self.with_earlier_turns or any(record.turn_id == t.turn_id for t in self.late)


class TurnStream(StreamingConsumer):
    def __init__(
        self,
        agent: str,
        caller: Caller,
        readmit: Callable[[], Caller],
        reading: Reading,
        translator: Translator,
    ) -> None:
        self.agent, self.caller, self.readmit = agent, caller, readmit
        self.reading, self.translator, self.sent = reading, translator, reading.sent

    async def respond(self) -> None:
        sent, translator = self.sent, self.translator
        start = self.reading.start_index
        with fanout.follow(sent.session_id, start) as follower, ExitStack() as held:
            try:
                held.enter_context(open_stream(self.caller))
                follower.notify(*await in_pool(self._first_page, follower))
            except Exception as error:
                refusal = refusal_for(self.caller, error)
                await delay_refusal(self.caller, refusal.status)
                return await self._answer(translator.refused(refusal))
            if task := asyncio.current_task():
                _open[follower] = task
                held.callback(_open.pop, follower)
            if self.reading.stream:
                await self.start("text/event-stream", self._headers())
            try:
                await self._emit(translator.begin())
                ending = await self._follow(follower)
            except asyncio.CancelledError:
                _note_unanswered(sent)
                raise
            except Exception as error:
                ending = refusal_for(self.caller, error)
            if not self.reading.stream:
                return await self._answer(translator.whole(ending))
            await self._emit(translator.end(ending) if ending else ())
            await self.send({"type": "http.response.body"})

    def _first_page(self, follower: Follower) -> tuple[Head, list[Record]]:
        session = find_session(self.agent, self.sent.session_id, self.caller, "view_any")
        head = Head(session.next_index, is_idle(session.status))
        return head, follower.read_page(head)

    async def _follow(self, follower: Follower) -> Ending | None:
        clock = asyncio.get_running_loop().time
        self._written_at = clock()
        with revocation.watch(self.caller, self.readmit, lambda: follower.notify(None)) as watch:
            while not follower.at_rest:
                if not self.reading.wait and follower.position >= follower.head.next_index:
                    return None
                records = await follower.next(HEARTBEAT_SECONDS)
                if watch.refusal:
                    raise watch.refusal
                frames, ending = await self._translate(records)
                if not frames and clock() - self._written_at >= HEARTBEAT_SECONDS - 1:
                    frames = [":\n\n"]
                await self._emit(frames)
                if ending:
                    return ending
                if follower.ended and node_health.stopping.is_set():
                    why = "The server is stopping. The turn goes on when it is back."
                    raise Refusal("unavailable", why)
                if follower.ended:
                    raise Refusal("not_found", "The session has been erased.")
        return await self._waiting(follower.position)

    async def _translate(self, records: list[Record]) -> tuple[list[str], Ending | None]:
        frames: list[str] = []
        last_turn_id = self.reading.last_turn_id
        for record in filter(self.reading.has, records):
            is_last = record.turn_id == last_turn_id
            match data := shown(self.caller, self.agent, record):
                case events.TurnCompleted() if is_last and self.translator.to_confirm():
                    waiting = await self._waiting(record.index, data)
                    return frames, waiting if waiting.requests else data
                case events.TurnCompleted() | events.TurnFailed() if is_last:
                    return frames, data
                case events.SessionWaiting() if record.index >= self.reading.waits_from:
                    return frames, await self._waiting(record.index)
                case events.EventData():
                    frames += self.translator.event(data)
        return frames, None

    async def _waiting(self, index: int, completed: events.TurnCompleted | None = None) -> Waiting:
        caller, session_id = self.caller, self.sent.session_id
        asks = await in_pool(open_requests, caller, self.agent, session_id, index)
        wanted = self.translator.to_confirm()
        asks = [ask for ask in asks if ask.call_id in wanted or not is_deferred(ask)]
        return Waiting(asks, await in_pool(decidable_calls, caller, session_id, asks), completed)

    async def _emit(self, frames: Iterable[str]) -> None:
        if (text := "".join(frames)) and self.reading.stream:
            self._written_at = asyncio.get_running_loop().time()
            await self.write(text)

    async def _answer(self, response: HttpResponse) -> None:
        for name, value in self._headers().items():
            response.setdefault(name, value)
        await send_response(self.base_send, response, response.content)

    def _headers(self) -> dict[str, str]:
        return {"x-session-id": self.sent.session_id, **self.translator.headers}


def was_left_unanswered(sent: Sent) -> bool:
    """Whether this process saw the turn's reader leave, as one does whose time is up."""
    return sent.turn_id in _unanswered


def _note_unanswered(sent: Sent) -> None:
    _unanswered[sent.turn_id] = None
    if len(_unanswered) > _MOST_UNANSWERED:
        del _unanswered[next(iter(_unanswered))]


async def end_turn_streams() -> None:
    """Say that the server stops, because many clients take a stream that just ends for a reply."""
    for follower in _open:
        follower.notify(None)
    if _open:
        await asyncio.wait(_open.values(), timeout=_LAST_ANSWER_SECONDS)
