"""Under load, the writer lets the event loop finish what it has in hand before the next batch.

Side by side, the two threads only take the interpreter from each other at every statement. In
turns, each keeps its code in the processor's cache, and more changes share a commit.
"""

import asyncio
import threading
from contextlib import suppress

# A loop with nothing to do runs them all in a fraction of a millisecond.
_ROUNDS = 20
_LONGEST_SECONDS = 0.025


def wait_for_loop(loop: asyncio.AbstractEventLoop) -> None:
    done = threading.Event()

    def count_down(rounds: int) -> None:
        if rounds and not done.is_set():
            loop.call_soon(count_down, rounds - 1)
        else:
            done.set()

    with suppress(RuntimeError):  # The loop has been closed.
        loop.call_soon_threadsafe(count_down, _ROUNDS)
        done.wait(_LONGEST_SECONDS)
    done.set()
