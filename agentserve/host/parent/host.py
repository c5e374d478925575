"""One generation's host on this node. Its process starts when it is needed, and may be replaced."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from agentserve.host import calls
from agentserve.host.errors import HostDied, HostError
from agentserve.host.manifest import FileManifest, Manifest
from agentserve.host.parent.agent_import import AgentImport, place_of_import
from agentserve.host.parent.backoff import Backoff
from agentserve.host.parent.launching import forking
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.host.parent.on_start import Starter, Starters
from agentserve.host.parent.process import STOPPED, HostProcess
from agentserve.host.parent.status import HostStatus, status_of
from agentserve.masking.maskers import for_agent
from agentserve.sdk.agent import Limits
from agentserve.text.sanitize import clean

T = TypeVar("T")

logger = logging.getLogger("agentserve.hosts")

_START_ATTEMPTS = 3
# A released host waits this long for the `on_stop` or the direct call that may still need it.
_RELEASED_SECONDS = 1


class _DiedAtEachStart(HostError):
    pass


class Host:
    """`read`, `start`, `leave_unless_used` and `release` are for any thread.

    All else belongs to `loop`.
    """

    def __init__(
        self,
        slug: str,
        spec: HostSpec,
        loop: asyncio.AbstractEventLoop,
        *,
        import_seconds: float,
        idle_seconds: float = 600,
        manifest: Manifest | None = None,
    ) -> None:
        self.slug, self.spec, self.loop, self.import_seconds = slug, spec, loop, import_seconds
        self.imports = AgentImport(slug, manifest or {})
        self.process: HostProcess | None = None
        self.released = self.read_failed = self.first_start_failed = self._has_started = False
        self._unused_seconds = math.inf
        self._starting: asyncio.Task[None] | None = None
        self._processes: set[HostProcess] = set()
        self._holders = 0
        self._used_at = time.monotonic()
        self._idle_timer: asyncio.TimerHandle | None = None
        self.idle_seconds = idle_seconds
        self.memory_mb: int = Limits.model_fields["memory_mb"].default
        self.status = status_of(slug)
        self._backoff = Backoff(self.status)
        self._alone = asyncio.Lock()
        self._apart: HostProcess | None = None
        self._wanting_apart = 0
        self._starters = Starters(self._backoff)
        self._lost = asyncio.Event()

    @property
    def root(self) -> Path:
        assert self.imports.snapshot
        return self.imports.snapshot.root

    @property
    def manifest(self) -> Manifest:
        return self.imports.manifest

    def report(self) -> HostStatus:
        """The agent's figures on this node, with this generation's settings."""
        confined = self.spec.confinement is not None
        return replace(self.status, memory_limit_mb=self.memory_mb, confined=confined)

    def read(self, path: str, asked: calls.ReadFile) -> FileManifest:
        """What a Python file declares. The process starts only if the manifest does not say."""
        if path in self.manifest:
            return self.manifest[path]
        try:
            found = self._wait_for(self._read(asked))
        except HostError:
            self.read_failed = True
            raise
        self.imports.keep(path, found)
        return found

    def start(self) -> None:
        """Wait until a process has imported the agent, or raise HostError."""
        self._wait_for(self.ready())

    def leave_unless_used(self, seconds: float) -> None:
        """Shorten the idle time, until the next call or turn."""
        self._unused_seconds = seconds
        with suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self._leave_if_idle)

    def release(self) -> None:
        """Nothing new will use this generation, so the process may go when its work is done."""
        self.released = True
        with suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self._note_release)

    @property
    def is_finished(self) -> bool:
        return self.released and not self._holders and not self._processes

    @contextmanager
    def held(self, *, start: bool = True) -> Iterator[None]:
        """Keep the process through a block, and with `start` have it start meanwhile."""
        self._holders += 1
        try:
            if start:
                self._unused_seconds = math.inf
                if self.manifest and not self.process:
                    self._begin_start()
            yield
        finally:
            self._holders -= 1
            self._used_at = time.monotonic()
            if self.released or not self._idle_timer:
                self._leave_if_idle()

    async def ready(self) -> HostProcess:
        """Return the process that takes new calls, or raise HostError."""
        if self.process and self.imports.is_outdated_in(self.process):
            outdated, self.process = self.process, None
            self._lost.set()
            outdated.retire()
        failures_before = self.status.restarts
        while not self.process:
            try:
                await asyncio.shield(self._begin_start())
            except _DiedAtEachStart:
                # A call that joined a start late gets as many attempts as one that began it.
                if self.status.restarts - failures_before >= _START_ATTEMPTS:
                    raise
                failures_before -= _START_ATTEMPTS
        return self.process

    async def on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """A thread with a loop of its own may call an agent's function too."""
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    async def keep_started(self, starter: Starter) -> NoReturn:
        """Keep a process running, and run `starter` for each new one, until cancelled."""
        with self.held():
            with suppress(HostError):
                await self.ready()
            async with self._starters.including(starter, self.process):
                while True:
                    self._lost.clear()
                    if self.process:
                        await self._lost.wait()
                    await asyncio.sleep(self._backoff.on_start_delay)
                    with suppress(HostError):
                        await self.ready()

    @asynccontextmanager
    async def process_apart(self) -> AsyncIterator[HostProcess]:
        """A process for calls that may be what ended the last. It takes one at a time."""
        self._wanting_apart += 1
        try:
            async with self._alone:
                if not self._apart or self._apart.ended or self._apart.retired:
                    self._apart = await self._new_process()
                yield self._apart
        finally:
            self._wanting_apart -= 1
            if self._apart and not self._wanting_apart:
                self._apart.retire()

    def replace(self, process: HostProcess, why: str) -> None:
        """Send new calls to a fresh process. This one is killed after the calls that it began."""
        if process is self.process:
            self._record_failure(f"The agent's process was replaced. {why}")
            self.process = None
            self._lost.set()
        process.retire()

    def ended(self, process: HostProcess, *, failed: bool) -> None:
        self._processes.discard(process)
        if failed:
            self._record_failure(process.ended or "")
            if process is not self._apart and not process.retired:
                self._backoff.failed(during_calls=process.is_busy)
        if process is self.process:
            self.process = None
            self._lost.set()

    def kill(self, why: str) -> None:
        if self._starting:
            self._starting.cancel()
        self.process = None
        for process in list(self._processes):
            process.kill(why)

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            # The loop keeps the time. This limit is for one that has stopped.
            return asyncio.run_coroutine_threadsafe(work, self.loop).result(3 * self.import_seconds)
        except (TimeoutError, CancelledError):
            raise HostError("the server is shutting down") from None

    async def _read(self, asked: calls.ReadFile) -> FileManifest:
        with self.held(start=False):
            process = await self.ready()
            try:
                async with asyncio.timeout(self.import_seconds):
                    return await self.imports.read(process, asked)
            except TimeoutError:
                at = await place_of_import(process)
                self.kill(STOPPED)
                limit = f"{self.import_seconds:g} s"
                raise HostError(
                    f"an import did not finish in {limit}, and was stopped{at}"
                ) from None

    def _begin_start(self) -> "asyncio.Task[None]":
        """Never a task that has ended, since awaiting that would not yield to the loop."""
        if not self._starting or self._starting.done():
            self._starting = self.loop.create_task(self._start_for_calls())
            # Nobody may be waiting for it, and its failure is in the log already.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    async def _start_for_calls(self) -> None:
        try:
            process = await self._new_process(self._backoff.start_delay)
        except Exception:
            self.first_start_failed = not self._has_started
            raise
        self._has_started, self.first_start_failed = True, False
        if not process.ended:
            self.process, self._used_at = process, time.monotonic()
            self._leave_if_idle()

    async def _new_process(self, delay: float = 0) -> HostProcess:
        """One that dies as it imports may have been killed from outside, so another is tried."""
        attempts = 0
        while True:
            await asyncio.sleep(delay)
            try:
                return await self._start_process()
            except HostDied as error:
                if (attempts := attempts + 1) == _START_ATTEMPTS:
                    raise _DiedAtEachStart(f"The agent does not load. {error}") from None
                delay = self._backoff.start_delay

    async def _start_process(self) -> HostProcess:
        try:
            if self.spec.can_fork:
                await forking.ready()
            process = HostProcess(self)
        except OSError as error:
            self._backoff.failed(during_calls=True)
            self._record_failure(why := f"The agent's process cannot start: {error}")
            raise HostError(why) from None
        self._processes.add(process)
        try:
            async with asyncio.timeout(self.import_seconds):
                await self.imports.repeat_in(process)
        except BaseException as error:
            if isinstance(error, TimeoutError):
                error = HostError(f"An import did not finish in {self.import_seconds:g} s.")
            if isinstance(error, HostDied) or not isinstance(error, HostError):
                process.kill(STOPPED)
                raise
            process.kill(why := f"The agent does not load. {error}", failed=True)
            raise HostError(why) from None
        await self._starters.run_in(process)
        return process

    def _record_failure(self, why: str) -> None:
        logger.error("%s: %s", self.slug, why, extra={"agent": self.slug})
        self.status.restarts += 1
        self.status.failure = for_agent(self.slug).mask(clean(why))[:2000]
        self.status.failed_at = time.time()

    def _note_release(self) -> None:
        self._used_at = time.monotonic()
        self._leave_if_idle()

    def _leave_if_idle(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = None
        if self._holders or not self.process:
            return
        seconds = (
            _RELEASED_SECONDS if self.released else min(self.idle_seconds, self._unused_seconds)
        )
        if (left := self._used_at + seconds - time.monotonic()) > 0:
            self._idle_timer = self.loop.call_later(left, self._leave_if_idle)
        else:
            process, self.process = self.process, None
            process.retire()
