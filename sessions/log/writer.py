"""Group commit: one thread runs every change to a session, many to a transaction."""

import asyncio
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

from django.db import OperationalError, connection, transaction

from agentserve.config import get_config
from agentserve.web.errors import Refusal
from agentserve.web.pool import Steps, in_this_thread
from agentserve.web.sql import Statements
from sessions import signals
from sessions.log.fanout import fanout
from sessions.log.transaction import LoopCall, LostClaim, Transaction

logger = logging.getLogger("agentserve.writer")

T = TypeVar("T")
Step = Callable[[Transaction], None]

_BATCH = 200


def _nothing(tx: Transaction) -> None:
    """The step that is left out. A command or a job, for example, claims no turns."""


@dataclass(slots=True)
class _Job:
    change: Callable[[Transaction], Any]
    session_ids: tuple[str, ...]
    future: Future[Any] | asyncio.Future[Any]
    announce: Step = _nothing
    result: Any = None

    def is_wanted(self) -> bool:
        if isinstance(self.future, Future):
            return self.future.set_running_or_notify_cancel()
        return not self.future.cancelled()

    def attempt(self, tx: Transaction) -> None:
        try:
            self.result = self.change(tx)
        except (Refusal, LostClaim) as refusal:
            # Its traceback would tie this job, and the message in it, into a reference cycle.
            self.result = refusal.with_traceback(None)

    def settle(self) -> None:
        if self.future.cancelled():
            return
        if isinstance(self.result, Exception):
            self.future.set_exception(self.result)
        else:
            self.future.set_result(self.result)


def _answer(jobs: list[_Job], loop_calls: Sequence[LoopCall] = ()) -> None:
    """Wake a loop once for all its calls. Each wake-up hands it the interpreter, and must wait."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Callable[[], object]]] = defaultdict(list)
    for loop, call in loop_calls:
        by_loop[loop].append(call)
    for job in jobs:
        if not isinstance(job.future, Future):
            by_loop[job.future.get_loop()].append(job.settle)
    for loop, calls in by_loop.items():
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(_call_all, calls)
    for job in jobs:
        if isinstance(job.future, Future):
            job.settle()


def _call_all(calls: list[Callable[[], object]]) -> None:
    for call in calls:
        try:
            call()
        except Exception:
            logger.exception("A commit could not be announced")


class Writer:
    """Runs changes and answers once they are durable.

    A change shares its transaction, so it raises `Refusal` or `LostClaim` only before it has
    written anything. It may be run again after a rollback, so it touches only the database.
    """

    def __init__(self) -> None:
        self.detach()
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._thread = threading.Thread(target=self._drain, name="writer", daemon=True)
        self._starting = threading.Lock()
        self._limited_connection: object = None
        self._pooled = False
        self.is_idle = True

    def attach(
        self,
        *,
        before_batch: Callable[[], None] = lambda: None,
        before_commit: Step = _nothing,
        after_commit: Step = _nothing,
    ) -> None:
        """Give every transaction a last step, and one after it. All run on the writer's thread.

        `before_batch` is called only under load, and changes that arrive meanwhile join the batch.
        """
        self._before_batch = before_batch
        self._before_commit, self._after_commit = before_commit, after_commit

    def detach(self) -> None:
        self.attach()

    def run(self, change: Callable[[Transaction], T], *session_ids: str) -> T:
        return in_this_thread(self.run_in_steps(change, *session_ids))

    def run_in_steps(
        self, change: Callable[[Transaction], T], *session_ids: str, announce: Step = _nothing
    ) -> Steps[T]:
        """`announce` runs before any change of the batch, to say what this one will read."""
        if connection.in_atomic_block:
            raise RuntimeError("Sessions cannot be changed from inside another transaction.")
        future = Future[T]()
        self._queue(_Job(change, session_ids, future, announce))
        yield future
        return future.result()

    async def arun(self, change: Callable[[Transaction], T], *session_ids: str) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue(_Job(change, session_ids, future))
        return await future

    def submit(self, change: Callable[[Transaction], T], *session_ids: str) -> Future[T]:
        future = Future[T]()
        self._queue(_Job(change, session_ids, future))
        return future

    def _queue(self, job: _Job) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        self._jobs.put(job)

    def _drain(self) -> None:
        self._is_on_postgres = connection.vendor == "postgresql"
        is_busy = False
        while True:
            self.is_idle = self._jobs.empty()
            jobs = [self._jobs.get()]
            self.is_idle = False
            if is_busy:
                self._before_batch()
            while len(jobs) < _BATCH and not self._jobs.empty():
                jobs.append(self._jobs.get())
            is_busy = 1 < len(jobs) < _BATCH
            if wanted := [job for job in jobs if job.is_wanted()]:
                self._commit(wanted, may_retry=True)

    def _commit(self, jobs: list[_Job], *, may_retry: bool) -> None:
        # A failure to begin would repeat for each job, and a failed commit may have been stored.
        in_changes = False
        try:
            if self._is_on_postgres:
                self._limit_stalls()
            with transaction.atomic():
                in_changes = True
                if self._pooled:
                    _set_stall_limit("LOCAL")
                tx = Transaction()
                tx.lock(each for job in jobs for each in job.session_ids if each)
                for job in jobs:
                    job.announce(tx)
                for job in jobs:
                    job.attempt(tx)
                self._before_commit(tx)
                signals.committing.send(Writer, tx=tx)
                tx.flush()
                in_changes = False
        except Exception as error:
            connection.close_if_unusable_or_obsolete()
            disconnected = connection.connection is None
            if in_changes and may_retry:
                # One job's fault must not fail the others. A lost connection is no job's fault.
                for group in [jobs] if disconnected else [[job] for job in jobs]:
                    self._commit(group, may_retry=False)
            else:
                for job in jobs:
                    job.result = OperationalError(error) if disconnected else error
                _answer(jobs)
            return
        try:
            fanout.publish(tx)
            for callback in tx.after_commit:
                callback()
            self._after_commit(tx)
        except Exception:
            logger.exception("A commit could not be announced")
        tx.after_commit.clear()  # The callbacks refer to `tx`, which would keep its events alive.
        _answer(jobs, tx.loop_calls)

    def _limit_stalls(self) -> None:
        """Have PostgreSQL drop this node's locks if it freezes in mid-transaction.

        Otherwise no other node could take its turns, and their writers would wait behind it.
        """
        connection.ensure_connection()
        if connection.connection is not self._limited_connection:
            # Behind a pooler a session's setting would go to other clients, and not stay with us.
            self._pooled = Statements().is_pooled()
            if not self._pooled:
                _set_stall_limit("SESSION")
            self._limited_connection = connection.connection


def stall_limit_sql(scope: Literal["SESSION", "LOCAL"]) -> str:
    milliseconds = math.ceil(get_config().lease_seconds * 1000)
    return f"SET {scope} idle_in_transaction_session_timeout = {milliseconds}"


def _set_stall_limit(scope: Literal["SESSION", "LOCAL"]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(stall_limit_sql(scope))


writer = Writer()
