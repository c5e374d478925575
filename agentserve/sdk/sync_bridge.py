"""Runs the coroutines behind `ctx.sync` from blocking code."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Wait(Protocol):
    """Runs what `start` returns on the server's loop, and blocks for its result."""

    def __call__(self, start: Callable[[], Coroutine[Any, Any, T]], /) -> T: ...


@cache
def background_loop() -> asyncio.AbstractEventLoop:
    """The loop of contexts that no server made. A client's connections are tied to one loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ctx-sync", daemon=True).start()
    return loop
