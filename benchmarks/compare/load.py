"""The load client: runs the standard turn, checks every word, and times it."""

import asyncio
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, pairwise

import aiohttp

from benchmarks.compare import workload
from benchmarks.compare.dialects import Conversation, TurnError
from benchmarks.compare.model import TEXT, Json

FAILURES = (TurnError, aiohttp.ClientError, TimeoutError)
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Timing:
    first_text_ms: float
    total_ms: float
    pieces: int
    # The pause that a reader is in at a random moment, on average. Unlike the plain mean, it is
    # not lowered by pieces that arrive together.
    gap_ms: float
    longest_gap_ms: float


@dataclass(frozen=True)
class Plan:
    """Each client starts a turn as its last one ends, until `seconds` or `turns` are used up."""

    clients: int
    seconds: float = math.inf
    turns: float = math.inf
    delay_ms: int = 0
    turns_per_session: int = 1
    # In place of the standard question.
    message: str = ""


@dataclass
class LoadResult:
    timings: list[Timing] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)
    seconds: float = 0

    def figures(self) -> Json:
        figures: Json = {
            "turns": len(self.timings),
            "errors": self.errors.total(),
            "error_kinds": dict(self.errors),
        }
        if not self.timings:
            return figures
        totals = [timing.total_ms for timing in self.timings]
        return figures | {
            "turns_per_s": len(totals) / self.seconds,
            **{
                name: statistics.median(getattr(timing, name) for timing in self.timings)
                for name in ("first_text_ms", "pieces", "gap_ms", "longest_gap_ms")
            },
            "p50_ms": statistics.median(totals),
            "p99_ms": percentile(totals, 0.99),
        }


def percentile(values: list[float], share: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):  # Its text has the URL, which varies.
        return f"HTTP {error.status}"
    if isinstance(error, TimeoutError):
        return f"not done in {PATIENCE_SECONDS} s"
    return f"{type(error).__name__}: {error}"[:120]


async def standard_turn(conversation: Conversation, delay_ms: int = 0) -> Timing:
    return await turn(conversation, workload.question(delay_ms))


async def turn(conversation: Conversation, message: str) -> Timing:
    began, arrivals, parts = time.perf_counter(), [], []
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for text in conversation.send(message):
            arrivals.append(time.perf_counter())
            parts.append(text)
    total_ms = (time.perf_counter() - began) * 1000
    if "".join(parts) != TEXT:
        raise TurnError("incomplete or wrong text")
    # A reply that comes in one piece was one pause from start to end.
    gaps = [(later - earlier) * 1000 for earlier, later in pairwise(arrivals)] or [total_ms]
    gap_ms = sum(gap * gap for gap in gaps) / sum(gaps)
    return Timing((arrivals[0] - began) * 1000, total_ms, len(parts), gap_ms, max(gaps))


async def run(new_conversation: Callable[[], Conversation], plan: Plan) -> LoadResult:
    """The clock runs until the last turn ends, so no work is done outside it."""
    outcome, tickets, began = LoadResult(), count(), time.perf_counter()
    message = plan.message or workload.question(plan.delay_ms)

    async def customer() -> None:
        left = 0
        while time.perf_counter() - began < plan.seconds and next(tickets) < plan.turns:
            if not left:
                conversation, left = new_conversation(), plan.turns_per_session
            left -= 1
            try:
                outcome.timings.append(await turn(conversation, message))
            except FAILURES as error:
                outcome.errors[describe(error)] += 1
                left = 0

    await asyncio.gather(*(customer() for _ in range(plan.clients)))
    outcome.seconds = time.perf_counter() - began
    return outcome
