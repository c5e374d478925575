"""Brings committed events to this process's readers.

A notification is only a hint. A reader that sees a gap reads the log, and one poll for all readers
finds what other processes wrote, if Redis has not told of it before.
"""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from django.db.models.functions import Length

from agentserve.polling import until_next_poll
from agentserve.web import sql
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from sessions.log import redis_notifications
from sessions.log.records import Record, read_ranges, read_records
from sessions.log.transaction import Transaction
from sessions.models import Event, Session

_PAGE = 200
_SHORT_PAGE = 16
_PAGE_CHARS = 2**20
_KEPT_UPDATES = 32
_KEPT_BYTES = 2**20
_POLL_SECONDS = 1
_IDS_PER_QUERY = 900


class Head(NamedTuple):
    """Where a session's log ends, and whether anything is about to be added."""

    next_index: int
    idle: bool


class Follower:
    """Reads one session from an index onward, with no gap and no repeat."""

    def __init__(self, session_id: str, start: int) -> None:
        self.session_id = session_id
        self.position = start
        self.head = Head(0, idle=False)
        self.ended = False
        self._recent: deque[Sequence[Record]] = deque(maxlen=_KEPT_UPDATES)
        self._recent_bytes = 0
        self._waiter: asyncio.Future[None] | None = None
        # Most waits end early, so one timer serves many of them.
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = self._deadline = 0.0

    @property
    def at_rest(self) -> bool:
        return self.head.idle and self.position >= self.head.next_index

    def notify(self, head: Head | None, records: Sequence[Record] = ()) -> None:
        """Take the session's new head and events. With no head, the stream ends."""
        if head is None:
            self.ended = True
        elif head.next_index > self.head.next_index:
            self.head = head
        elif not records:
            return
        if records:
            self._recent.append(records)
            self._recent_bytes += sum(map(Record.memory, records))
            # A reader that is this far behind reads the log, and need not keep them in memory.
            if self._recent_bytes > _KEPT_BYTES and len(self._recent) > 1:
                self._forget_recent()
        self._wake()

    def read_page(self, head: Head) -> list[Record]:
        end = min(head.next_index, self.position + _PAGE)
        if end <= self.position:
            return []
        if end - self.position > _SHORT_PAGE:
            end = self._end_within_size(end)
        return read_records(self.session_id, self.position, end, private=False)

    def _end_within_size(self, end: int) -> int:
        """Events can be large, and a reader that stalls keeps its page in memory."""
        page = Event.objects.filter(session=self.session_id, index__range=(self.position, end - 1))
        remaining = _PAGE_CHARS
        for index, size in page.order_by("index").values_list("index", Length("data")):
            if (remaining := remaining - size) < 0:
                return int(index) + 1
        return end

    async def next(self, seconds: float) -> list[Record]:
        """Return the next batch. It is empty after `seconds`, or if only the head changed."""
        if self.position >= self.head.next_index and not self.ended:
            loop = asyncio.get_running_loop()
            self._waiter, self._deadline = loop.create_future(), loop.time() + seconds
            if self._timer is None or self._timer_due > self._deadline:
                self._set_timer()
            await self._waiter
        records = self._take_recent()
        if not records and self.position < self.head.next_index and not self.ended:
            try:
                records = await in_pool(self.read_page, self.head)
                self.ended = not records
            except DATABASE_DOWN:
                await asyncio.sleep(_POLL_SECONDS)
        self.position += len(records)
        return records

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _set_timer(self) -> None:
        self.stop_timer()
        self._timer_due = self._deadline
        self._timer = asyncio.get_running_loop().call_at(self._deadline, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        if self._deadline > self._timer_due:
            self._set_timer()
        else:
            self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _take_recent(self) -> list[Record]:
        taken: list[Record] = []
        for records in sorted(self._recent, key=lambda records: records[0].index):
            skip = self.position + len(taken) - records[0].index
            if skip >= 0:
                taken += records[skip:]
        self._forget_recent()
        return taken

    def _forget_recent(self) -> None:
        self._recent.clear()
        self._recent_bytes = 0


class Fanout:
    def __init__(self) -> None:
        self._followers: dict[str, set[Follower]] = {}
        self._expected: dict[str, Follower] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._remote: dict[str, Head] = {}
        self._reading: asyncio.Task[None] | None = None

    def expect(self, session_id: str, start: int) -> None:
        """Keep events until the next poll for a reader who is about to follow. For the writer."""
        self._expected[session_id] = Follower(session_id, start)

    @contextmanager
    def follow(self, session_id: str, start: int, *, expected: bool = False) -> Iterator[Follower]:
        """Subscribe before the first read, so that nothing falls between the two.

        A reader who was expected may get a follower that has a head already, and needs no read.
        """
        self._loop = asyncio.get_running_loop()
        follower = self._expected.get(session_id) if expected else None
        if follower is None or follower.position != start:
            follower = Follower(session_id, start)
        self._followers.setdefault(session_id, set()).add(follower)
        if expected:  # Only now, so that the writer finds the session in one of the two.
            self._expected.pop(session_id, None)
        try:
            yield follower
        finally:
            follower.stop_timer()
            self._followers[session_id].discard(follower)
            if not self._followers[session_id]:
                del self._followers[session_id]

    def publish(self, tx: Transaction) -> None:
        """Announce a transaction that has been committed. For the writer."""
        news: list[tuple[str, Head | None, Sequence[Record]]] = [
            (log.id, Head(log.next_index, is_idle(log.status)), log.fresh)
            for log in tx.logs.values()
            if log.fresh and (log.id in self._expected or log.id in self._followers)
        ]
        news += [(session_id, None, ()) for session_id in tx.erased]
        if news and self._loop:
            tx.loop_calls.append((self._loop, partial(self._deliver, news)))
        if redis_notifications.is_connected():
            logs = [log for log in tx.logs.values() if log.fresh]
            if heads := [(log.id, log.next_index, is_idle(log.status)) for log in logs]:
                redis_notifications.send("heads", heads)

    def is_at_rest(self) -> bool:
        """Whether every reader has all of its session's events, and waits for no turn."""
        return all(each.at_rest for readers in self._followers.values() for each in readers)

    def on_remote_heads(self, heads: Sequence[tuple[str, int, bool]]) -> None:
        """Learn from another process where sessions' logs end. It runs on the event loop."""
        for session_id, end, idle in heads:
            self._expected.pop(session_id, None)
            known = self._remote.get(session_id)
            if session_id in self._followers and not (known and known.next_index > end):
                self._remote[session_id] = Head(end, idle)
        if self._remote and (self._reading is None or self._reading.done()):
            self._reading = asyncio.create_task(self._read_remote())

    async def _read_remote(self) -> None:
        """Read for all readers at once. A query for each would cost more than their turns do."""
        while self._remote:
            heads, self._remote, ranges = self._remote, {}, {}
            for session_id, (end, _) in heads.items():
                readers = self._followers.get(session_id, ())
                start = min((reader.head.next_index for reader in readers), default=end)
                if 0 < end - start <= _SHORT_PAGE:
                    ranges[session_id] = range(start, end)
            try:
                found = await in_pool(read_ranges, ranges) if ranges else {}
            except DATABASE_DOWN:
                found = {}
            self._deliver([(each, head, found.get(each, ())) for each, head in heads.items()])

    async def poll(self) -> None:
        self._loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))
            self._expected.clear()
            ids = list(self._followers)
            try:
                heads = await in_pool(_read_heads, ids) if ids else {}
            except DATABASE_DOWN:
                continue
            self._deliver([(session_id, heads.get(session_id), ()) for session_id in ids])

    def _deliver(self, news: Sequence[tuple[str, Head | None, Sequence[Record]]]) -> None:
        for session_id, head, records in news:
            if expected := self._expected.get(session_id):
                expected.notify(head, records)
            for follower in self._followers.get(session_id, ()):
                follower.notify(head, records)


def is_idle(status: str) -> bool:
    return status not in (Session.Status.QUEUED, Session.Status.RUNNING)


def _read_heads(ids: list[str]) -> dict[str, Head]:
    heads = {}
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some, columns = sql.padded(ids[start : start + _IDS_PER_QUERY]), "id, next_index, status"
        query = f"SELECT {columns} FROM agent_sessions_session WHERE id IN ({sql.slots(some)})"
        for session_id, end, status in sql.query(query, *some):
            heads[session_id] = Head(end, is_idle(status))
    return heads


fanout = Fanout()
