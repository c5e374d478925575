"""Commits a running turn's events under its claim, and keeps its history current."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Generic, TypeVar

from agentserve.sdk.events import TurnCompleted
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from sessions.history.messages import History
from sessions.history.turn_state import TurnState
from sessions.lifecycle.queue import Claim
from sessions.log import spend
from sessions.log.records import Record, read_records
from sessions.log.transaction import Draft, Log, LostClaim, Transaction
from sessions.log.writer import writer

logger = logging.getLogger("agentserve.turn")

T = TypeVar("T")

_RETRY_SECONDS = 0.5
# So few events are read sooner than a compaction among them is looked for.
_FEW_EVENTS = 16


class Journal:
    def __init__(self, claim: Claim, history: History) -> None:
        self.claim = claim
        self.history = history
        self.turn = TurnState()
        self.unsaved_charges: list[spend.Charge] = []  # They go with the next commit.
        self.writing = asyncio.Lock()

    async def open(self) -> None:
        log, start = self.claim.log, self.history.next_index
        if log.next_index - start > _FEW_EVENTS:
            later = await retry_on_outage(History.from_checkpoint, log.id, start, log.next_index)
            self.history = later or self.history
        await self.absorb(log.fresh, log.next_index)
        self.turn = self.history.open_turns[self.claim.turn_id]

    async def write(self, *drafts: Draft) -> None:
        await self.commit(partial(_append, self.claim.turn_id, drafts))

    async def commit(self, change: Callable[[Transaction, Log], T]) -> T:
        """Make a change durable. An outage is waited out, so that no finished work is lost."""
        async with self.writing:
            fenced = _FencedChange(self, change)
            await _commit_through_outage(fenced.make, self.claim.log.id)
            await fenced.absorb()
        return fenced.result

    async def absorb(self, fresh: list[Record], end: int) -> None:
        """Fold the log up to `end`. `fresh` is its tail, and others may have written before it."""
        history, gap_end = self.history, end - len(fresh)
        while history.next_index < gap_end:
            gap = await retry_on_outage(
                read_records, self.claim.log.id, history.next_index, gap_end
            )
            if not gap:
                raise LostClaim  # The session was erased.
            history.extend(gap)
        history.extend(fresh)


class _FencedChange(Generic[T]):
    """A change that is made only under the turn's claim, and once however often it is tried."""

    result: T

    def __init__(self, journal: Journal, change: Callable[[Transaction, Log], T]) -> None:
        self._journal, self._change = journal, change
        self._charges = list(journal.unsaved_charges)
        self._written: list[Record] = []
        self._tail: tuple[list[Record], int] | None = None

    def make(self, tx: Transaction) -> None:
        claim, self._tail = self._journal.claim, None
        log = tx.open_claimed(claim.log.id, claim.token)
        # A commit can go through with only its answer lost.
        if not _is_stored(self._written):
            before = len(log.fresh)
            spend.store_with_others(tx, self._charges)
            self.result = self._change(tx, log)
            self._written = log.fresh[before:]
            if not log.claim and all(r.type != TurnCompleted.type for r in self._written):
                spend.update_turn(tx, log.top_id, claim.turn_id)
        self._tail = list(log.fresh), log.next_index

    async def absorb(self) -> None:
        """Bring the journal up to date after the commit, unless its claim was lost."""
        if self._tail:
            del self._journal.unsaved_charges[: len(self._charges)]
            self._charges = []
            await self._journal.absorb(*self._tail)


async def write_together(writes: Mapping[Journal, Sequence[Draft]]) -> dict[Journal, Exception]:
    """Append to many turns in one change, and return the errors of those that could not be.

    A turn that has lost its claim is passed over.
    """
    changes: dict[Journal, _FencedChange[None]] = {}
    errors: dict[Journal, Exception] = {}
    now: datetime | None = None  # One time for all is formatted only once.

    def append(turn_id: str, drafts: Sequence[Draft], tx: Transaction, log: Log) -> None:
        log.append(turn_id, *drafts, at=now)

    async def commit(journals: list[Journal]) -> None:
        def make_all(tx: Transaction) -> None:
            nonlocal now
            now = datetime.now(UTC)
            for journal in journals:
                with suppress(LostClaim):
                    changes[journal].make(tx)

        try:
            await _commit_through_outage(make_all, *[each.claim.log.id for each in journals])
            for journal in journals:
                with suppress(LostClaim):
                    await changes[journal].absorb()
        except Exception as error:
            errors.update(dict.fromkeys(journals, error))

    try:
        for journal, drafts in writes.items():
            await journal.writing.acquire()
            change = partial(append, journal.claim.turn_id, drafts)
            changes[journal] = _FencedChange(journal, change)
        await commit(list(changes))
        if len(errors) > 1:  # One turn's fault must not fail the others.
            errors.clear()
            for journal in changes:
                await commit([journal])
    finally:
        for journal in changes:
            journal.writing.release()
    return errors


def _append(turn_id: str, drafts: Sequence[Draft], tx: Transaction, log: Log) -> None:
    log.append(turn_id, *drafts)


async def _commit_through_outage(change: Callable[[Transaction], None], *session_ids: str) -> None:
    retrying = False
    while True:
        try:
            return await writer.arun(change, *session_ids)
        except DATABASE_DOWN as error:
            if not retrying:
                logger.warning("The turn waits for the database: %s", error)
            retrying = True
            await asyncio.sleep(_RETRY_SECONDS)


async def retry_on_outage(read: Callable[..., T], *arguments: Any) -> T:
    while True:
        try:
            return await in_pool(read, *arguments)
        except DATABASE_DOWN:
            await asyncio.sleep(_RETRY_SECONDS)


def _is_stored(records: list[Record]) -> bool:
    if not records:
        return False
    first = records[0]
    return read_records(first.session_id, first.index, first.index + 1) == [first]
