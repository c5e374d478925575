"""Runs the coroutines behind `ctx.sync` from blocking code."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import cache, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Wait(Protocol):
    """Runs what `start` returns on the context's loop, and blocks for its result."""

    def __call__(self, start: Callable[[], Coroutine[Any, Any, T]], /) -> T: ...


class SyncWrapper(Generic[T]):
    """Wraps an object whose methods are async. A subclass lists them with `blocking`."""

    def __init__(self, wrapped: T, wait: Wait) -> None:
        self._wrapped, self._wait = wrapped, wait


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncWrapper[Any], P], T]:
    """Make a `SyncWrapper`'s method of an async one, with the same parameters and result."""

    @wraps(method)
    def call(self: SyncWrapper[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        # By name, since a subclass or a test may have replaced it.
        bound: Callable[P, Coroutine[Any, Any, T]] = getattr(self._wrapped, method.__name__)
        return self._wait(lambda: bound(*args, **kwargs))

    return call


@cache
def background_loop() -> asyncio.AbstractEventLoop:
    """The loop of contexts that no server made. A client's connections are tied to one loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ctx-sync", daemon=True).start()
    return loop
