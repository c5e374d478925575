"""Logs a reply as it streams: its first words at once, and later ones merged."""

import asyncio
import time
from contextlib import suppress
from itertools import groupby

from agentserve.masking.maskers import mask
from agentserve.providers import types
from agentserve.sdk.events import MessageAppended, MessageDiscarded, ReasoningAppended, TurnProgress
from sessions.ids import new_id
from sessions.log.transaction import Draft, LostClaim
from sessions.log.writer import writer
from sessions.turns.journal import Journal

_MERGE_SECONDS = 0.075
_LONGEST_MERGE_SECONDS = 1


class LiveReply:
    def __init__(self, journal: Journal) -> None:
        self.message_id = new_id("msg")
        self._journal = journal
        self._parts: list[types.Part] = []
        self._seen: set[type] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._flushes: list[asyncio.Task[None]] = []
        self._shown = False
        self._merge_seconds = _MERGE_SECONDS

    def add(self, part: types.Part) -> asyncio.Task[None] | None:
        """Return the first words' commit, for the caller to wait for, if it will be quick.

        A reply that arrives in a burst would else keep the processor until it is all read.
        """
        self._parts.append(part)
        first = type(part) not in self._seen
        if first or self._timer is None:
            self._seen.add(type(part))
            self.stop()
            if first and writer.is_idle and not self._flushes:
                self._flush()
                return self._flushes[0] if self._flushes else None
            delay = 0 if first else self._merge_seconds
            self._timer = asyncio.get_running_loop().call_later(delay, self._flush)
        return None

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def rest(self) -> list[Draft]:
        """Return what is not logged yet, to be committed together with the reply's end."""
        self.stop()
        for flush in self._flushes:
            await flush
        return self._take()

    async def close(self) -> None:
        """Log what is left, where no reply's end follows."""
        if drafts := await self.rest():
            await self._journal.write(*drafts)

    def _flush(self) -> None:
        self._timer = None
        if any(not flush.done() for flush in self._flushes):
            self._timer = asyncio.get_running_loop().call_later(_MERGE_SECONDS, self._flush)
        elif drafts := self._take():
            self._flushes = [asyncio.create_task(self._write(drafts))]

    async def _write(self, drafts: list[Draft]) -> None:
        # The turn learns of a lost claim from the runner, or from its own next write.
        began = time.monotonic()
        with suppress(LostClaim):
            await self._journal.write(*drafts)
        # A slow commit means an overloaded node, which fewer and larger deltas relieve.
        slower = min(4 * (time.monotonic() - began), _LONGEST_MERGE_SECONDS)
        self._merge_seconds = max(_MERGE_SECONDS, slower)

    def _take(self) -> list[Draft]:
        drafts: list[Draft] = []
        taken, self._parts = self._parts, []
        for kind, run in groupby(taken, type):
            if kind is types.Discard:
                if self._shown:
                    drafts.append(MessageDiscarded(message_id=self.message_id))
                self.message_id, self._shown = new_id("msg"), False
                continue
            texts = [part.text for part in run]  # type: ignore[union-attr]
            if kind is types.Notice:
                drafts += [TurnProgress(text=mask(text)) for text in texts]
            else:
                delta = MessageAppended if kind is types.TextDelta else ReasoningAppended
                drafts.append(delta(message_id=self.message_id, delta="".join(texts)))
                self._shown = True
        return drafts
