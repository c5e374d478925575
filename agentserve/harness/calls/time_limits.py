"""Time limits on an agent's code, which do not run out while that agent is at a breakpoint."""

import asyncio
import math
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from agentserve.masking import maskers

_stopped: Counter[str] = Counter()
_resumed_at: dict[str, float] = {}
_lock = threading.Lock()


@contextmanager
def paused(slug: str) -> Iterator[None]:
    """For any thread. Afterwards each of the agent's calls has its whole time again."""
    with _lock:
        _stopped[slug] += 1
    try:
        yield
    finally:
        with _lock:
            _resumed_at[slug] = time.monotonic()
            _stopped[slug] -= 1


def seconds_since_pause(slug: str) -> float:
    return 0 if _stopped[slug] else time.monotonic() - _resumed_at.get(slug, -math.inf)


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, for the agent whose work the present task does."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        left = seconds - seconds_since_pause(getattr(maskers.current(), "slug", ""))
        if left > 0:
            timer = loop.call_later(left, check)
        else:
            timeout.reschedule(loop.time())

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(seconds, check)
        try:
            yield
        finally:
            timer.cancel()
