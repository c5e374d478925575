"""Finds a node's full load: the most turns a second that it keeps up with."""

from collections.abc import Awaitable, Callable

from benchmarks.compare.load import percentile
from benchmarks.compare.model import WORDS
from benchmarks.compare.servers import Unavailable
from benchmarks.compare.timing import WORD_MS
from benchmarks.soak.traffic import Traffic

# A node keeps up while 95% of turns take at most a quarter longer than the model does.
SLOWEST_MS = 1.25 * len(WORDS) * WORD_MS

_FIRST_RATE, _LOWEST_RATE = 16, 1
_STEP_SECONDS = 12
_HALVINGS = 3


async def keeps_up(traffic: Traffic, rate: float) -> bool:
    """A miss is tried again, since other work on the machine can cause one."""
    for _ in range(2):
        await traffic.run(rate, _STEP_SECONDS)
        tally = traffic.take_tally()
        slow, errors = percentile(tally.turn_ms or [0], 0.95), tally.errors.total()
        print(f"{rate:.1f} turns a second: p95 {slow:,.0f} ms, {errors} errors", flush=True)
        if 0 < slow <= SLOWEST_MS and not errors:
            return True
        if slow > 2 * SLOWEST_MS:
            break
    return False


async def find(holds: Callable[[float], Awaitable[bool]]) -> float:
    """Double the rate until it does not hold, and then close in on the highest that does."""
    good, bad = 0.0, float(_FIRST_RATE)
    while await holds(bad):
        good, bad = bad, 2 * bad
    for _ in range(_HALVINGS):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if await holds(middle) else (good, middle)
    if good < _LOWEST_RATE:
        raise Unavailable(f"The server did not keep up with {bad:g} turns a second.")
    return good
