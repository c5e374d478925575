"""Commits a running turn's events under its claim, and keeps its history current."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, TypeVar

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
        self._writing = asyncio.Lock()

    async def open(self) -> None:
        log, start = self.claim.log, self.history.next_index
        if log.next_index - start > _FEW_EVENTS:
            later = await retry_on_outage(History.from_checkpoint, log.id, start, log.next_index)
            self.history = later or self.history
        await self._absorb(log.fresh, log.next_index)
        self.turn = self.history.open_turns[self.claim.turn_id]

    async def write(self, *drafts: Draft) -> None:
        await self.commit(lambda tx, log: log.append(self.claim.turn_id, *drafts))

    async def commit(self, change: Callable[[Transaction, Log], T]) -> T:
        """Make a change durable. An outage is waited out, so that no finished work is lost."""
        claim, retrying = self.claim, False
        attempt: tuple[T, list[Record]] | None = None

        def fenced(tx: Transaction) -> tuple[T, list[Record], int]:
            nonlocal attempt
            log = tx.open_claimed(claim.log.id, claim.token)
            # A commit can go through with only its answer lost.
            if not (attempt and _is_stored(attempt[1])):
                before = len(log.fresh)
                spend.store(tx, charges)
                attempt = change(tx, log), log.fresh[before:]
                if not log.claim and all(r.type != TurnCompleted.type for r in attempt[1]):
                    spend.update_turn(tx, log.top_id, claim.turn_id)
            return attempt[0], list(log.fresh), log.next_index

        async with self._writing:
            charges = list(self.unsaved_charges)
            while True:
                try:
                    result, fresh, end = await writer.arun(fenced, claim.log.id)
                    break
                except DATABASE_DOWN as error:
                    if not retrying:
                        logger.warning("The turn waits for the database: %s", error)
                    retrying = True
                    await asyncio.sleep(_RETRY_SECONDS)
            del self.unsaved_charges[: len(charges)]
            await self._absorb(fresh, end)
        return result

    async def _absorb(self, fresh: list[Record], end: int) -> None:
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
