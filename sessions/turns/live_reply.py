"""Logs a reply as it streams: its first words at once, and later ones merged, at each tick."""

import asyncio
import contextvars
import time
from itertools import groupby
from weakref import WeakKeyDictionary

from agentserve.masking.maskers import mask
from agentserve.providers import types
from agentserve.providers.streaming.ticker import Ticker, ticker
from agentserve.sdk.events import MessageAppended, MessageDiscarded, ReasoningAppended, TurnProgress
from sessions.ids import new_id
from sessions.log.transaction import Draft
from sessions.log.writer import writer
from sessions.turns.journal import Journal, write_together

_LONGEST_MERGE_SECONDS = 1


class LiveReply:
    def __init__(self, journal: Journal) -> None:
        self.message_id = new_id("msg")
        self.journal = journal
        self.flush: asyncio.Task[None] | None = None  # The latest, which other replies may share.
        self.error: Exception | None = None
        self._flusher = _flushers.get(clock := ticker()) or _flushers.setdefault(clock, _Flusher())
        self._parts: list[types.Part] = []
        self._seen: set[type] = set()
        self._shown = False

    def add(self, part: types.Part) -> asyncio.Task[None] | None:
        """Return the first words' commit, for the caller to wait for, if it will be quick.

        A reply that arrives in a burst would else keep the processor until it is all read.
        """
        # A flush runs outside the turn, where its secrets are not known.
        self._parts.append(types.Notice(mask(part.text)) if type(part) is types.Notice else part)
        if type(part) in self._seen:
            self._flusher.at_next_tick(self)
            return None
        self._seen.add(type(part))
        if writer.is_idle and self.flush is None:
            self._flusher.flush([self])
            return self.flush
        self._flusher.soon(self)
        return None

    def stop(self) -> None:
        self._flusher.forget(self)

    async def rest(self) -> list[Draft]:
        """Return what is not logged yet, to be committed together with the reply's end."""
        self.stop()
        if self.flush:
            await asyncio.shield(self.flush)
        if self.error:
            raise self.error
        return self.take()

    async def close(self) -> None:
        """Log what is left, where no reply's end follows."""
        if drafts := await self.rest():
            await self.journal.write(*drafts)

    def take(self) -> list[Draft]:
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
                drafts += [TurnProgress(text=text) for text in texts]
            else:
                delta = MessageAppended if kind is types.TextDelta else ReasoningAppended
                drafts.append(delta(message_id=self.message_id, delta="".join(texts)))
                self._shown = True
        return drafts


class _Flusher:
    """Logs the replies that are due at the same time with one change."""

    def __init__(self) -> None:
        self._at_tick: dict[LiveReply, None] = {}
        self._soon: dict[LiveReply, None] = {}
        self._awaits_tick = False
        self._rests_until = 0.0

    def at_next_tick(self, reply: LiveReply) -> None:
        if not self._awaits_tick:
            self._awaits_tick = True
            ticker().after_next_tick(self._on_tick)
        self._at_tick[reply] = None

    def soon(self, reply: LiveReply) -> None:
        asyncio.get_running_loop().call_soon(self._flush_soon)
        self._soon[reply] = None

    def forget(self, reply: LiveReply) -> None:
        self._at_tick.pop(reply, None)
        self._soon.pop(reply, None)

    def flush(self, replies: list[LiveReply]) -> None:
        # After an error, later words would leave a gap in the reply.
        writes = {each: drafts for each in replies if not each.error and (drafts := each.take())}
        if writes:
            task = asyncio.create_task(self._write(writes), context=contextvars.Context())
            task.add_done_callback(lambda _: self._flush_soon())
            for reply in writes:
                reply.flush = task

    def _flush_soon(self) -> None:
        if self._soon:
            self.flush(_take_ready(self._soon))

    def _on_tick(self) -> None:
        if time.monotonic() >= self._rests_until:
            self.flush(_take_ready(self._at_tick))
        self._awaits_tick = bool(self._at_tick)
        if self._awaits_tick:
            ticker().after_next_tick(self._on_tick)

    async def _write(self, writes: dict[LiveReply, list[Draft]]) -> None:
        # A turn learns of a lost claim from the runner, or from its own next write.
        began = time.monotonic()
        errors = await write_together({each.journal: drafts for each, drafts in writes.items()})
        for reply in writes:
            reply.error = errors.get(reply.journal)
        # A slow commit means an overloaded node, which fewer and larger deltas relieve.
        self._rests_until = began + min(2 * (time.monotonic() - began), _LONGEST_MERGE_SECONDS)


def _take_ready(waiting: dict[LiveReply, None]) -> list[LiveReply]:
    """Take out all but the replies whose last flush is still under way."""
    ready = [reply for reply in waiting if reply.flush is None or reply.flush.done()]
    for reply in ready:
        del waiting[reply]
    return ready


_flushers: WeakKeyDictionary[Ticker, _Flusher] = WeakKeyDictionary()
