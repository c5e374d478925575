"""One generation's host on this node. Its process starts when it is needed, and may be replaced."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from agentserve.agent_files.snapshot import Snapshot
from agentserve.host import calls
from agentserve.host.errors import HostError
from agentserve.host.manifest import FileManifest, Manifest
from agentserve.host.parent.launch import HostSpec
from agentserve.host.parent.process import HostProcess

T = TypeVar("T")

logger = logging.getLogger("agentserve.hosts")

IDLE_SECONDS = 600
# A released host waits this long for the `on_stop` or the direct call that may still need it.
_RELEASED_SECONDS = 1


class Host:
    """`read` and `release` are for any thread. All else belongs to `loop`."""

    def __init__(
        self,
        slug: str,
        spec: HostSpec,
        loop: asyncio.AbstractEventLoop,
        *,
        import_seconds: float,
        manifest: Manifest | None = None,
    ) -> None:
        self.slug, self.spec, self.loop, self.import_seconds = slug, spec, loop, import_seconds
        self.manifest = manifest or {}
        self.process: HostProcess | None = None
        self.released = False
        self._snapshot: Snapshot | None = None
        self._starting: asyncio.Task[HostProcess] | None = None
        self._processes: set[HostProcess] = set()
        self._holders = 0
        self._used_at = time.monotonic()
        self._idle_timer: asyncio.TimerHandle | None = None
        self._alone = asyncio.Lock()

    def use_files(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def read(self, path: str, asked: calls.ReadFile) -> FileManifest:
        """What a Python file declares. The process starts only if the manifest does not say."""
        if path not in self.manifest:
            reading = asyncio.run_coroutine_threadsafe(self._read(asked), self.loop)
            try:
                # The loop keeps the time. This limit is for one that has stopped.
                self.manifest[path] = reading.result(3 * self.import_seconds)
            except (TimeoutError, CancelledError):
                raise HostError("the server is shutting down") from None
        return self.manifest[path]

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
            if start and self.manifest and not self.process:
                self._begin_start()
            yield
        finally:
            self._holders -= 1
            self._used_at = time.monotonic()
            if self.released or not self._idle_timer:
                self._leave_if_idle()

    async def ready(self) -> HostProcess:
        """Return the process that takes new calls, or raise HostError."""
        while not self.process:
            await asyncio.shield(self._begin_start())
        return self.process

    async def on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """A thread with a loop of its own may call an agent's function too."""
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    @asynccontextmanager
    async def process_apart(self) -> AsyncIterator[HostProcess]:
        """A process for one call that may be what ended the last, so that it can harm no other."""
        async with self._alone:
            process = await self._new_process()
            try:
                yield process
            finally:
                process.retire()

    def retire(self, process: HostProcess) -> None:
        """Send new calls to a fresh process, because one that was given up is still running."""
        if process is self.process:
            self.process = None
        process.retire()

    def kill(self, why: str) -> None:
        if self._starting:
            self._starting.cancel()
        self.process = None
        for process in list(self._processes):
            process.kill(why)

    async def _read(self, asked: calls.ReadFile) -> FileManifest:
        with self.held(start=False):
            process = await self.ready()
            try:
                async with asyncio.timeout(self.import_seconds):
                    return await process.ask(asked)
            except TimeoutError:
                self.kill("The agent's process was stopped.")
                raise HostError(f"an import did not finish in {self.import_seconds:g} s") from None

    def _begin_start(self) -> "asyncio.Task[HostProcess]":
        def started(task: asyncio.Task[HostProcess]) -> None:
            self._starting = None
            if task.cancelled():
                return
            if error := task.exception():
                logger.error("%s: %s", self.slug, error, extra={"agent": self.slug})
            elif not task.result().ended:
                self.process = task.result()
                self._used_at = time.monotonic()
                self._leave_if_idle()

        if not self._starting:
            self._starting = self.loop.create_task(self._new_process())
            self._starting.add_done_callback(started)
        return self._starting

    async def _new_process(self) -> HostProcess:
        try:
            process = HostProcess(self.slug, self.spec, self._ended)
        except OSError as error:
            raise HostError(f"The agent's process cannot start: {error}") from None
        self._processes.add(process)
        try:
            async with asyncio.timeout(self.import_seconds):
                await self._import_agent(process)
        except BaseException as error:
            process.kill("The agent's process was stopped.")
            if isinstance(error, TimeoutError):
                error = HostError(f"An import did not finish in {self.import_seconds:g} s.")
            if isinstance(error, HostError):
                raise HostError(f"The agent does not load. {error}") from None
            raise
        return process

    async def _import_agent(self, process: HostProcess) -> None:
        """Import the files that are known already, in the order of their first import."""
        assert self._snapshot
        await process.connect()
        await process.ask(calls.Start(self.slug, self._snapshot.root, self._snapshot.files))
        for known in list(self.manifest.values()):
            found = await process.ask(calls.ReadFile(known.folder, known.file, known.kind))
            if found.problems and not known.problems:
                raise HostError("; ".join(map(str, found.problems)))

    def _ended(self, process: HostProcess, why: str) -> None:
        self._processes.discard(process)
        if process is self.process:
            self.process = None
            logger.error("%s: %s", self.slug, why, extra={"agent": self.slug})

    def _note_release(self) -> None:
        self._used_at = time.monotonic()
        self._leave_if_idle()

    def _leave_if_idle(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = None
        if self._holders or not self.process:
            return
        seconds = _RELEASED_SECONDS if self.released else IDLE_SECONDS
        if (left := self._used_at + seconds - time.monotonic()) > 0:
            self._idle_timer = self.loop.call_later(left, self._leave_if_idle)
        else:
            self.retire(self.process)
