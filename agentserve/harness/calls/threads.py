"""Runs plain `def` author code off the event loop.

ThreadPoolExecutor will not do: its threads are joined at exit, and a call that never returns would
keep its slot for ever.
"""

import asyncio
import contextvars
import inspect
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Protocol, TypeVar, cast

T = TypeVar("T")

MAX_THREADS = 64
IDLE_SECONDS = 60

JobState = Literal["queued", "running", "done", "dropped", "abandoned", "stopped", "late"]
"""Of a call that was given up: `dropped` never began, `done` was cancelled, `abandoned` may still
run, `stopped` was killed with its process, and `late` has since ended by itself."""


class Job:
    """One call. Only the pool changes `state`, under its lock."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.state: JobState = "queued"
        self._function = function
        self._context = contextvars.copy_context()
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._value: Any = None
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._value = self._context.run(self._function)
        except BaseException as error:
            self._error = error

    def announce(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._ended.set)

    async def result(self) -> Any:
        await self._ended.wait()
        if self._error is None:
            return self._value
        try:
            raise self._error
        finally:
            self._error = None  # Its traceback refers to this job, which holds the arguments.


class Pool:
    """At most `size` awaited calls at once. A thread whose call was abandoned no longer counts."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._changed = threading.Condition()
        self._queue: deque[Job] = deque()
        self._threads = 0
        self._busy = 0

    async def run(self, job: Job) -> Any:
        try:
            with self._changed:
                self._queue.append(job)
                self._changed.notify()
                self._grow()
            return await job.result()
        finally:
            self._withdraw(job)

    def _withdraw(self, job: Job) -> None:
        with self._changed:
            if job.state == "queued":
                job.state = "dropped"
                self._queue.remove(job)
            elif job.state == "running":
                job.state = "abandoned"
                self._threads -= 1
                self._busy -= 1
                self._grow()

    def _grow(self) -> None:
        if self._threads < min(self._size, self._busy + len(self._queue)):
            threading.Thread(target=self._work, name="agentserve-author", daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        """Run one job, and say whether this thread still belongs to the pool."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._queue, IDLE_SECONDS):
                self._threads -= 1
                return False
            job = self._queue.popleft()
            job.state = "running"
            self._busy += 1
        job.run()
        return self._finish(job)

    def _finish(self, job: Job) -> bool:
        with self._changed:
            if kept := job.state != "abandoned":
                job.state = "done"
                self._busy -= 1
        job.announce()
        return kept


_pool = Pool(MAX_THREADS)


class CallWrapper(Protocol):
    """What a framework in this process needs done round each call of an author's code."""

    def plain(self, function: Callable[[], Any]) -> Any: ...

    async def awaited(self, function: Callable[[], Awaitable[Any]]) -> Any: ...


_wrapper: CallWrapper | None = None


def wrap_calls(wrapper: CallWrapper) -> None:
    global _wrapper
    _wrapper = wrapper


class RemoteJob(Protocol):
    state: JobState

    async def result(self, seconds: float | None = None) -> Any: ...


class RemoteFunction(ABC):
    """A function that runs in another process."""

    @abstractmethod
    def job(self, /, *args: Any, **kwargs: Any) -> RemoteJob: ...

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return await self.job(*args, **kwargs).result()


class AuthorCall:
    """One call of a `def` or an `async def`, which can tell how far it got when it was given up."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self._call = partial(function, *args, **kwargs)
        self._job: Job | RemoteJob | None = None
        self.is_remote = isinstance(function, RemoteFunction)
        self.on_begin: Callable[[], object] = lambda: None
        """Called just before the function, on its thread."""

    @property
    def state(self) -> JobState | None:
        return self._job.state if self._job else None

    @property
    def never_began(self) -> bool:
        return self.state == "dropped"

    @property
    def abandoned(self) -> bool:
        return self.state in ("abandoned", "running")

    async def thread_ended(self) -> None:
        """Wait for a plain `def` that was abandoned."""
        if isinstance(self._job, Job) and self.abandoned:
            with suppress(BaseException):
                await self._job.result()

    async def run(self, seconds: float | None = None) -> Any:
        """Only a remote function keeps to `seconds` by itself."""
        if isinstance(self._call.func, RemoteFunction):
            self._job = self._call.func.job(*self._call.args, **self._call.keywords)
            return await self._job.result(seconds)
        # Not a method, because the job would then hold this call, and its arguments, in a cycle.
        begin = partial(_begin, self.on_begin, self._call)
        if inspect.iscoroutinefunction(self._call):
            return await (_wrapper.awaited(begin) if _wrapper else begin())
        self._job = Job(partial(_wrapper.plain, begin) if _wrapper else begin)
        result = await _pool.run(self._job)
        if not inspect.isawaitable(result):
            return result
        # A plain decorator round an `async def` hands back its coroutine.
        return await (_wrapper.awaited(lambda: result) if _wrapper else result)


def _begin(on_begin: Callable[[], object], call: Callable[[], Any]) -> Any:
    on_begin()
    return call()


async def call_author(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a `def` on the pool, or an `async def` here. Cancelled while queued, it never runs."""
    return await AuthorCall(function, *args, **kwargs).run()


async def run_validators(function: Callable[..., T], /, *args: Any) -> T:
    """Call what runs an author's validators. With Django they may query, which needs a thread."""
    if not _wrapper:
        return function(*args)
    call = AuthorCall(function, *args)
    try:
        return cast(T, await call.run())
    finally:
        await call.thread_ended()  # So that the server can tell that one hangs.
