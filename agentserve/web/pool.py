"""The fixed set of threads that runs views and database reads for the event loop."""

import asyncio
import select
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections

from agentserve.config import get_config
from agentserve.masking import maskers
from agentserve.masking.maskers import Masker

P = ParamSpec("P")
T = TypeVar("T")
Steps = Generator[Future[Any], None, T]
"""Blocking work that yields a future before it asks for that one's result."""

# A firewall may drop an idle connection without a word.
_TRUSTED_SECONDS = 1
# Each keeps its message in memory, and its change is ahead of the turns' and of the node's lease.
_MOST_WAITING = 256

_thread = threading.local()
_pool = ThreadPoolExecutor(get_config().request_threads, thread_name_prefix="request")
_places = asyncio.Semaphore(get_config().request_threads + _MOST_WAITING)


async def in_pool(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    masker = maskers.current()

    def run() -> T:
        with maskers.using(masker), _checked_connection():
            return function(*args, **kwargs)

    return await asyncio.get_running_loop().run_in_executor(_pool, run)


async def in_pool_by_steps(steps: Steps[T]) -> T:
    """Hold no thread while a future is pending. Once begun, the steps run to their end."""
    outcome = Future[T]()
    await _places.acquire()
    try:
        _pool.submit(_advance, steps, outcome, maskers.current())
        return await asyncio.wrap_future(outcome)
    finally:
        if outcome.done() or outcome.cancel():
            _places.release()
        else:
            asyncio.wrap_future(outcome).add_done_callback(lambda _: _places.release())


def _advance(steps: Steps[T], outcome: Future[T], masker: Masker) -> None:
    if not (outcome.running() or outcome.set_running_or_notify_cancel()):
        return
    try:
        with maskers.using(masker), _checked_connection():
            pending = next(steps)
    except StopIteration as end:
        outcome.set_result(end.value)
    except BaseException as error:
        outcome.set_exception(error)
    else:
        pending.add_done_callback(lambda _: _pool.submit(_advance, steps, outcome, masker))


def in_this_thread(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


@contextmanager
def _checked_connection() -> Iterator[None]:
    """Drop a broken connection, and have Django check a doubtful one before its next use."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection and database.vendor != "sqlite" and _is_doubtful(database.connection):
        database.close_if_unusable_or_obsolete()
    try:
        yield
    finally:
        if database.errors_occurred and database.vendor != "sqlite":
            database.close_if_unusable_or_obsolete()


def _is_doubtful(connection: Any) -> bool:
    """A check is a round trip. PostgreSQL speaks unasked only as it ends a connection."""
    if connection.closed or time.monotonic() > getattr(_thread, "trusts_until", 0):
        _thread.trusts_until = time.monotonic() + _TRUSTED_SECONDS
        return True
    socket = select.poll()
    socket.register(connection, select.POLLIN)
    return bool(socket.poll(0))
