"""One clock for all the replies that stream on an event loop.

At each tick every reply reads what has arrived, and then all of them are logged. They share one
wake-up and one commit, which cost far more than a few words do.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

TICK_SECONDS = 0.075


class Ticker:
    """It runs only while something waits for it."""

    def __init__(self) -> None:
        self.seconds = TICK_SECONDS
        self._readers: list[Callable[[], None]] = []
        self._callbacks: list[Callable[[], None]] = []
        self._is_set = False
        self._due = float("-inf")

    def at_next_tick(self, resume_reading: Callable[[], None]) -> None:
        self._readers.append(resume_reading)
        self._set_timer()

    def after_next_tick(self, callback: Callable[[], None]) -> None:
        """Call back once the replies have parsed what the next tick lets them read."""
        self._callbacks.append(callback)
        self._set_timer()

    def _set_timer(self) -> None:
        if not self._is_set:
            loop, self._is_set = asyncio.get_running_loop(), True
            # Counting from the last tick keeps its work from making the next one late.
            now, steady = loop.time(), self._due + self.seconds
            self._due = steady if steady > now else now + self.seconds
            loop.call_at(self._due, self._tick)

    def _tick(self) -> None:
        readers, self._readers, self._is_set = self._readers, [], False
        for resume_reading in readers:
            resume_reading()
        # A timer runs after the loop has read its sockets, and their tasks run in the next round.
        loop = asyncio.get_running_loop()
        loop.call_later(0, loop.call_soon, self._call_back)

    def _call_back(self) -> None:
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()


_tickers: WeakKeyDictionary[asyncio.AbstractEventLoop, Ticker] = WeakKeyDictionary()


def ticker() -> Ticker:
    loop = asyncio.get_running_loop()
    return _tickers.get(loop) or _tickers.setdefault(loop, Ticker())
