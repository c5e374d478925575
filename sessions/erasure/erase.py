"""Erases an end user, in steps that are short and safe to repeat.

An `Erasure` row is stored first. It keeps the user out, and lets any node finish after a crash.
Whatever is found through a session goes before that session does.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from django.db.models import Q, QuerySet
from django.utils import timezone

from agentserve.access import audit
from agentserve.access.callers import Caller
from agentserve.access.end_users.user_data import Subject, UserRows, declared
from agentserve.access.models import Erasure
from agentserve.config import get_config
from agentserve.sdk.events import CompactionCompleted, FileRead, FileUnreadable
from sessions.attachments import cleanup
from sessions.erasure import files, search
from sessions.lifecycle import deferred_calls, subagents, turn_end
from sessions.log.transaction import Log, Transaction
from sessions.log.writer import writer
from sessions.models import Event, Session, SessionFile
from sessions.turns.runner import runner
from sessions.user_data import ERASED_EVENT
from sessions.workspaces import folders

T = TypeVar("T")

LATE_WRITES = timedelta(minutes=10)
"""How long after its turn a tool or a hook is expected to write a file or a log line."""

_ANSWER_SECONDS = 20
_CHANGE_SECONDS = 0.02
_CANCEL_SECONDS = 5
_OTHER_NODE_SECONDS = 1.5  # It finds that a claim has gone at its next poll.
_MOST_RECENT = 500


class _Paused(Exception):
    """The time is up, or another node has finished the work."""


def erase_user(caller: Caller, agent: str, principal: str) -> bool:
    """Return whether it has finished. If not, it goes on in the background."""
    caller.require_reach(agent)
    caller.require("users")
    folders.require_shared()  # Otherwise the user's files would outlive them.
    subject = Subject(agent, principal)

    def begin(tx: Transaction) -> None:
        now = timezone.now()
        fields = {"agent": agent, "principal": principal, "began_at": now, "due_at": now + lease()}
        Erasure.objects.update_or_create(digest=subject.digest, defaults=fields)
        audit.record(caller.principal, "user.erase", agent)

    writer.run(begin)
    return Eraser(subject, subject.digest, _ANSWER_SECONDS).run()


def lease() -> timedelta:
    return timedelta(seconds=get_config().lease_seconds)


class Eraser:
    def __init__(self, subject: Subject, digest: str, seconds: float) -> None:
        self.subject = subject
        self._record = Erasure.objects.filter(digest=digest)
        self._pending = self._record.exclude(principal="")
        self._seconds, self._deadline = seconds, float("inf")

    def run(self) -> bool:
        with suppress(_Paused):
            self._erase_attached(search.deleted_sessions(self.subject))
            # Someone may fork a session, or a channel may start one, while the others are erased.
            while found := search.find(self.subject):
                self._erase_found(found)
            for rows in declared():
                if rows.of_user:
                    self._erase_rows(rows, rows.of_user(self.subject))
            cleanup.remove_unused()
            now = timezone.now()
            done = {"principal": "", "finished_at": now, "due_at": now, "compacted": False}
            self._change(lambda tx: self._pending.update(**done))
        self._pending.update(due_at=timezone.now())
        return not self._pending.exists()

    def _erase_found(self, found: search.Found) -> None:
        whole = [*found.forks, *found.owned]
        shared = sorted(found.turns.keys() - set(whole))
        self._end_turns([*whole, *shared])
        for session_id in shared:
            self._erase_turns(session_id, sorted(found.turns[session_id]))
            self._pause_if_late()
        for some in search.batches(whole):
            self._erase_sessions(some)
            self._pause_if_late()

    def _pause_if_late(self) -> None:
        """The clock starts once something is erased, so that a slow search cannot use it up."""
        self._deadline = min(self._deadline, time.monotonic() + self._seconds)
        if time.monotonic() > self._deadline:
            raise _Paused

    def _end_turns(self, session_ids: list[str]) -> None:
        claims: list[str] = []

        def stop(tx: Transaction, log: Log) -> None:
            known = len(tx.revoked)
            _interrupt(tx, log)
            claims.extend(tx.revoked[known:])

        for some in search.batches(session_ids):
            busy = Session.objects.filter(id__in=some).exclude(Session.AT_REST)
            self._change_each(list(busy.values_list("id", flat=True)), stop)
        if claims and get_config().database_url:
            time.sleep(_OTHER_NODE_SECONDS)
        deadline = time.monotonic() + _CANCEL_SECONDS
        while any(claim in runner.held for claim in claims) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _erase_sessions(self, tops: list[str]) -> None:
        family = search.with_descendants(tops)
        for some in search.batches(family):
            self._note_recent(some)
        self._erase_attached(family)
        self._change_each(tops, subagents.erase)

    def _erase_attached(self, session_ids: list[str]) -> None:
        """Erase what the database does not delete with a session."""
        for some in search.batches(session_ids):
            for rows in declared():
                if rows.of_sessions:
                    self._erase_rows(rows, rows.of_sessions(some))
            for session_id in some:
                files.remove(session_id)

    def _note_recent(self, session_ids: list[str]) -> None:
        """Keep the places that a tool or a hook may still write to, for the sweep."""
        since = timezone.now() - LATE_WRITES
        recent = Session.objects.filter(id__in=session_ids, updated_at__gt=since)
        state = get_config().state
        places = {
            each: [str(p) for p in files.own_workspaces(each).values() if state not in p.parents]
            for each in recent.order_by("updated_at").values_list("id", flat=True)
        }

        def note(tx: Transaction) -> None:
            known = self._record.values_list("recent_sessions", flat=True).get()
            self._record.update(recent_sessions=dict([*(places | known).items()][-_MOST_RECENT:]))

        if places:
            self._change(note)

    def _erase_turns(self, session_id: str, turn_ids: list[str]) -> None:
        """Take the user's turns out of a session that stays. It is a single change."""
        self._erase_sessions(search.children_of_turns(session_id, turn_ids))

        def withdraw(tx: Transaction, log: Log) -> None:
            if deferred_calls.pending(log.id).filter(turn_uid__in=turn_ids).exists():
                turn_end.interrupt(tx, log, None)
                turn_end.move_on(tx, log, deferred_calls.withdraw(tx, log, None, of_turns=turn_ids))

        def redact(tx: Transaction, log: Log) -> None:
            # A turn that has started since has the user's words in its history.
            _interrupt(tx, log)
            events = Event.objects.filter(session=session_id)
            places = events.filter(turn_uid__in=turn_ids).values_list("index", flat=True)
            first = min(places, default=log.next_index)
            if first <= 1:  # The title quotes the first message.
                Session.objects.filter(id=session_id).update(title="")
            quoting = Q(type=CompactionCompleted.type)
            # A file of an interrupted turn is read in the next, which may be another person's.
            sent = SessionFile.objects.filter(session=session_id, turn_uid__in=turn_ids)
            for file_id in set(sent.values_list("file_id", flat=True)):
                quoting |= Q(type__in=(FileRead.type, FileUnreadable.type), data__contains=file_id)
            blank = {"type": ERASED_EVENT, "turn_uid": "", "data": "{}", "private": ""}
            events.filter(quoting, index__gt=first).update(**blank)
            for rows in declared():
                if rows.of_turns:
                    rows.erase(rows.matching(rows.of_turns(session_id, turn_ids)), self.subject)
            tx.after_commit.append(runner.forget_histories)

        files.trace_of(session_id).unlink(missing_ok=True)
        # Its events must be stored by the time that they are redacted, so it is a change apart.
        self._change_each([session_id], withdraw)
        self._change_each([session_id], redact)

    def _erase_rows(self, rows: UserRows, condition: Q) -> None:
        def erase(chosen: QuerySet[Any], tx: Transaction) -> None:
            rows.erase(chosen, self.subject)

        for some in search.batches(list(rows.matching(condition).values_list("pk", flat=True))):
            self._change(partial(erase, rows.matching(Q(pk__in=some))))

    def _change_each(self, ids: list[str], change: Callable[[Transaction, Log], None]) -> None:
        """Change as many sessions at a time as the writer can without keeping others waiting."""

        def some(waiting: list[str], tx: Transaction) -> list[str]:
            deadline, left = time.monotonic() + _CHANGE_SECONDS, list(waiting)
            while left:
                # Waiting for a second session's lock could deadlock with another node's batch.
                tx.lock(left[:1], skip_locked=True)
                if log := tx.logs.get(left[0]):
                    change(tx, log)
                elif len(left) < len(waiting):
                    break
                del left[0]
                if time.monotonic() > deadline:
                    break
            return left

        while ids:
            ids = self._change(partial(some, ids), ids[0])

    def _change(self, change: Callable[[Transaction], T], session_id: str = "") -> T:
        """Once the erasure has finished the user may be back, with data that has to stay."""

        def if_pending(tx: Transaction) -> list[T]:
            if not tx.try_lock(f"erasure {self.subject.digest}"):
                return []
            return [change(tx)] if self._pending.update(due_at=timezone.now() + lease()) else []

        while not (done := writer.run(if_pending, session_id)):
            if not self._pending.exists():
                raise _Paused
            time.sleep(_CHANGE_SECONDS)
        return done[0]


def _interrupt(tx: Transaction, log: Log) -> None:
    if turn_id := turn_end.interrupt(tx, log, None):
        turn_end.move_on(tx, log, turn_id)
