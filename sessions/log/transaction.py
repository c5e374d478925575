"""Appends to sessions inside one database transaction.

Every turn passes through here several times, so it speaks SQL that SQLite and PostgreSQL share:
one statement locks all the sessions of a batch, one updates them, and one stores their events.
"""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, TypeVar

from django.db.models import Model

from agentserve.sdk.events import (
    EventData,
    FileCreated,
    MessageReceived,
    QuestionAnswered,
    SessionWaiting,
)
from agentserve.sdk.principals import is_end_user
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from agentserve.web.sql import Statements, as_values, padded, slots
from sessions.log.records import Record, encode, read_records
from sessions.models import Event, Session, SessionFile, Spend, StoredFile, Turn

T = TypeVar("T")
LoopCall = tuple[asyncio.AbstractEventLoop, Callable[[], object]]

_FIXED = ("id", "agent", "channel", "owner", "dry_run", "as_of")
_CHANGING = ("key", "status", "waiting_for", "queued", "next_index", "claim", "channel_state")
_KIN = ("task", "parent_id", "root_id", "subagent")
_COLUMNS = (*_FIXED, *_CHANGING, *_KIN, "eval", "abs", "trial")
_EVENT_COLUMNS = ("session_id", "index", "type", "turn_uid", "at", "data", "private")
_FILE_COLUMNS = ("session_id", "turn_uid", "file_id", "shown")
_TIMES = ("created_at", "updated_at", "messaged_at")
_whole, _changing = attrgetter(*_COLUMNS), attrgetter("id", *_CHANGING)
_ASSIGNMENTS = ", ".join(f"{name} = changed.column{n}" for n, name in enumerate(_CHANGING, 2))
_MESSAGED = f", messaged_at = CASE WHEN column{len(_CHANGING) + 2} THEN %s ELSE messaged_at END"


class LostClaim(Exception):
    """The turn was stopped, or another runner has it now."""


@dataclass(frozen=True, slots=True)
class WithPrivate:
    """An event with a private part, which the API never serves."""

    data: EventData
    private: dict[str, Any]


Draft = EventData | WithPrivate


@dataclass(slots=True)
class Log:
    """A locked session. Changes to it are stored when its transaction ends."""

    id: str
    agent: str
    channel: str
    owner: str
    dry_run: bool
    as_of: datetime | None
    key: str
    status: str = Session.Status.QUEUED
    waiting_for: str = ""
    queued: int = 0
    next_index: int = 0
    claim: str = ""
    channel_state: str = ""
    task: bool = False
    parent_id: str | None = None
    root_id: str = ""
    subagent: str = ""
    eval: str = ""
    abs: str = ""
    trial: str = ""
    fresh: list[Record] = field(default_factory=list)
    fresh_files: list[tuple[str, str, str, bool]] = field(default_factory=list)
    unsaved_title: str | None = None
    touched: bool = False
    messaged: bool = False

    @property
    def top_id(self) -> str:
        """The session whose workspace this one uses, and whose row is its lock."""
        return self.root_id or self.id

    @property
    def continuation_token(self) -> str:
        return f"{self.channel}:{self.key}"

    @property
    def subagent_name(self) -> str:
        """A peer goes by its slug."""
        return self.subagent.rpartition("/")[2] or self.agent

    def append(self, turn_id: str, *drafts: Draft, at: datetime | None = None) -> None:
        now = at or datetime.now(UTC)
        for draft in drafts:
            if isinstance(draft, WithPrivate):
                data, private = draft.data, json.dumps(clean(draft.private), separators=(",", ":"))
            else:
                data, private = draft, ""
            self.add(
                Record(self.id, self.next_index, data.type, turn_id, now, encode(data), private)
            )
            self.keep_files(turn_id, data)
            self.messaged |= data.type == MessageReceived.type

    def keep_files(self, turn_id: str, data: EventData) -> None:
        """A session has the files that its events name. An end user has theirs, and those made."""
        for ref in data.file_refs():
            is_own = isinstance(data, MessageReceived) and data.typed
            is_own |= isinstance(data, QuestionAnswered) and is_end_user(data.by)
            shown = is_own or isinstance(data, FileCreated)
            self.fresh_files.append((self.id, turn_id, ref.id, shown))

    def add(self, record: Record) -> None:
        self.fresh.append(record)
        self.next_index += 1

    def wait(self, turn_id: str, waiting: SessionWaiting) -> None:
        self.append(turn_id, waiting)
        self.status, self.waiting_for = Session.Status.WAITING, waiting.reason

    def wake(self, status: str) -> None:
        self.status, self.waiting_for, self.touched = status, "", True

    def turn_records(self, turn_id: str, start: int) -> list[Record]:
        """Return a turn's events, those of this transaction too."""
        stored_end = self.next_index - len(self.fresh)
        stored = read_records(self.id, start, stored_end, turn_id=turn_id)
        return stored + [r for r in self.fresh if r.turn_id == turn_id and r.index >= start]


@dataclass(frozen=True, slots=True)
class Ended:
    """A turn that a transaction ends. `failure` is empty if it completed."""

    log: Log
    turn_id: str
    failure: str
    run_ms: int


class Transaction:
    def __init__(self) -> None:
        self._statements = Statements()
        self._held_names: set[str] = set()
        self._gathered: dict[Callable[[Transaction, list[Any]], None], list[Any]] = {}
        self._shared: dict[type, Any] = {}
        self.postgres = self._statements.postgres
        self.logs: dict[str, Log] = {}
        self.erased: list[str] = []
        self.ended: list[Ended] = []
        # What the runner has to know before the commit.
        self.queue_changed = False
        self.enqueued: list[tuple[Log, str]] = []
        self.released: set[str] = set()
        self.revoked: list[str] = []
        self.after_commit: list[Callable[[], object]] = []
        self.loop_calls: list[LoopCall] = []  # An event loop is woken once for all of them.

    def query(self, sql: str, *values: Any) -> list[tuple[Any, ...]]:
        return self._statements.run(sql, values)

    def execute(self, sql: str, *values: Any) -> None:
        self._statements.run(sql, values)

    def insert(self, model: type[Model], columns: Sequence[str], rows: Sequence[Any]) -> None:
        names = ", ".join(f'"{name}"' for name in columns)
        for values, flat in as_values(rows):
            self.execute(f"INSERT INTO {model._meta.db_table} ({names}) {values}", *flat)

    def shared(self, kind: type[T]) -> T:
        """Return the one object of this class that the transaction's changes have in common."""
        found: T = self._shared.get(kind) or self._shared.setdefault(kind, kind())
        return found

    def gather(self, step: Callable[["Transaction", list[T]], None], item: T) -> None:
        """Have `step` take all its items at once, after the sessions are stored."""
        self._gathered.setdefault(step, []).append(item)

    def run_gathered(self, step: Callable[["Transaction", list[T]], None]) -> None:
        if items := self._gathered.pop(step, None):
            step(self, items)

    def lock(self, session_ids: Iterable[str], *, skip_locked: bool = False) -> None:
        """Lock in the order of the ids, so that two nodes' batches cannot wait for each other.

        Only top sessions are locked, each for all below it. A change can then go from a child to
        its parent, or the other way, with no further lock to wait for.
        """
        wanted = padded(list(set(session_ids) - self.logs.keys() - set(self.erased)))
        if not wanted:
            return
        lock = "FOR UPDATE" + " SKIP LOCKED" * skip_locked if self.postgres else ""
        tops = (
            "SELECT COALESCE(NULLIF(root_id, ''), id) FROM agent_sessions_session "
            f"WHERE id IN ({slots(wanted)})"
        )
        for log in self._read(f"id IN ({tops}) ORDER BY id {lock}", wanted):
            self.logs.setdefault(log.id, log)
        # A statement of its own, so that it sees all that the lock's last holder wrote.
        if below := [each for each in wanted if each not in self.logs]:
            for log in self._read(f"id IN ({slots(below)})", below):
                if log.root_id in self.logs:
                    self.logs[log.id] = log

    def try_lock(self, *names: str) -> bool:
        """Hold names until the commit, unless another node holds one. Waiting could deadlock."""
        wanted = [n for n in dict.fromkeys(names) if self.postgres and n not in self._held_names]
        locks = " AND ".join(["pg_try_advisory_xact_lock(%s)"] * len(wanted))
        if wanted and not self.query(f"SELECT {locks}", *map(_lock_key, wanted))[0][0]:
            return False
        self._held_names.update(wanted)
        return True

    def _read(self, condition: str, ids: list[str]) -> Iterator[Log]:
        columns = ", ".join(_COLUMNS)
        for row in self.query(
            f"SELECT {columns} FROM agent_sessions_session WHERE {condition}", *ids
        ):
            log = Log(*row)
            log.as_of = log.as_of and log.as_of.replace(tzinfo=UTC)
            yield log

    def open(self, session_id: str) -> Log:
        self.lock([session_id])
        if log := self.logs.get(session_id):
            return log
        raise no_session(session_id)

    def open_claimed(self, session_id: str, claim: str) -> Log:
        self.lock([session_id])
        log = self.logs.get(session_id)
        if log is None or log.claim != claim:
            raise LostClaim
        return log

    def release(self, log: Log) -> None:
        """End the session's claim, which makes room for another turn."""
        self.released.add(log.claim)
        log.claim, self.queue_changed = "", True

    def revoke(self, log: Log) -> None:
        """Have the running turn cancelled. Its reservation lasts until its node has settled it."""
        self.revoked.append(log.claim)
        self.execute(
            "UPDATE agent_sessions_spend SET claim = %s, at = %s WHERE claim > '' AND claim = %s",
            Spend.STOPPED,
            datetime.now(UTC),
            log.claim,
        )

    def create(self, log: Log, title: str) -> Log:
        log.unsaved_title = title
        self.logs[log.id] = log
        return log

    def erase(self, log: Log) -> None:
        if log.claim:
            self.revoke(log)
            self.release(log)
        if log.unsaved_title is not None:  # Its turn is stored before it is.
            Turn.objects.filter(session_id=log.id).delete()
        now, unsaved = datetime.now(UTC), [file_id for _, _, file_id, _ in log.fresh_files]
        StoredFile.objects.filter(uses__session_id=log.id).update(check_at=now)
        StoredFile.objects.filter(id__in=unsaved).update(check_at=now)
        Session.objects.filter(id=log.id).delete()
        self.erased.append(self.logs.pop(log.id).id)

    def flush(self) -> None:
        """Store the sessions that changed. Foreign keys are checked only at the commit."""
        now = datetime.now(UTC)
        changed = [log for log in self.logs.values() if log.fresh or log.touched]
        updated = [(*_changing(log), log.messaged) for log in changed if log.unsaved_title is None]
        # Even setting an indexed column to its own value makes SQLite write the index.
        messaged = any(row[-1] for row in updated)
        for values, flat in as_values(updated):
            self.execute(
                f"UPDATE agent_sessions_session SET updated_at = %s, {_ASSIGNMENTS}"
                f"{_MESSAGED * messaged} FROM ({values}) AS changed WHERE id = changed.column1",
                *[now] * (1 + messaged),
                *flat,
            )
        created = [
            (*_whole(log), log.unsaved_title, now, now, now)
            for log in changed
            if log.unsaved_title is not None
        ]
        self.insert(Session, (*_COLUMNS, "title", *_TIMES), created)
        self.insert(Event, _EVENT_COLUMNS, [record for log in changed for record in log.fresh])
        self.insert(SessionFile, _FILE_COLUMNS, [row for log in changed for row in log.fresh_files])
        while self._gathered:
            self.run_gathered(next(iter(self._gathered)))


def no_session(session_id: str) -> Refusal:
    return Refusal(
        "not_found", f"There is no session {session_id!r}. The agent's /v1/sessions lists them."
    )


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)
