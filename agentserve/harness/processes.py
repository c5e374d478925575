"""Runs child processes, and leaves none of them behind, even if this process is killed.

`run` is for the event loop, and enforces a sandbox's limits. `Child` is for blocking code.
"""

import asyncio
import os
import select
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen, TimeoutExpired
from typing import IO, Self

from agentserve.harness.process_usage import TreeUsage
from agentserve.harness.workspace.disk_usage import WorkspaceGrowth
from agentserve.sdk.sandbox import Sandbox

_WATCH_SECONDS = 0.25
_DRAIN_SECONDS = 0.5

# Only the server holds the other end of this pipe. However the server lets go of it, by `kill -9`
# too, the guard ends the group. That has the sandbox's first process, whose end ends all inside.
# The guard is nobody's child, so a program that waits for all of its own does not hang.
_GUARDED = """
({{ read -r -u {pipe}; kill -KILL 0; }} </dev/null >/dev/null 2>&1 &)
exec "$@" {pipe}<&-
"""
# A `Child` joins the group of a guard like that, and so needs no bash.
_GUARD = ("/bin/sh", "-c", 'read _; sleep "$0"; kill -s KILL 0')


@dataclass(frozen=True, slots=True)
class Launch:
    command: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    descriptors: Sequence[int] = ()
    wrappers: int = 0
    """How many processes only wrap the command, and do not count towards its limit."""
    growth: WorkspaceGrowth | None = None
    """Holds the command to `disk_mb`. Without it there is no such limit."""


@dataclass(frozen=True, slots=True)
class Finished:
    status: int
    output: str
    errors: str
    passed: str
    """The limit for which the command was stopped, if it was."""


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self, output_mb: int) -> None:
        self.output_mb = output_mb
        self.streams = {1: bytearray(), 2: bytearray()}
        self.passed = ""
        self.over, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        remaining = self.output_mb * 2**20 - sum(map(len, self.streams.values()))
        self.streams[fd] += data[:remaining]
        if len(data) > remaining:
            self.stop(f"{self.output_mb} MB of output")

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def stop(self, limit: str) -> None:
        self.passed = self.passed or limit
        self.over.set()


async def run(
    launch: Launch, limits: Sandbox, *, seconds: float | None, input: bytes | None = None
) -> Finished:
    """Without `input`, errors come mixed into the output, as in a terminal."""
    listener = _Listener(limits.output_mb)
    guard_end, own_end = os.pipe()
    with os.fdopen(own_end, "wb"), os.fdopen(guard_end, "rb"), tempfile.TemporaryFile() as stdin:
        stdin.write(input or b"")
        stdin.seek(0)
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: listener,
            shutil.which("bash") or "/bin/bash",
            *("--norc", "-c", _GUARDED.format(pipe=guard_end), "guard", *launch.command),
            stdin=stdin,
            stdout=PIPE,
            stderr=STDOUT if input is None else PIPE,
            env=launch.env,
            cwd=launch.cwd,
            pass_fds=[guard_end, *launch.descriptors],
            # It has no terminal then, so it cannot type into the operator's.
            start_new_session=True,
        )
        watch = asyncio.create_task(_watch(process.get_pid(), launch, limits, listener))
        try:
            async with asyncio.timeout(seconds):
                await listener.over.wait()
        except TimeoutError:
            listener.stop(f"{seconds:g} s")
        finally:
            watch.cancel()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.get_pid(), signal.SIGKILL)
            try:
                # With no sandbox, a daemon can leave the group and keep the pipes open.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        await listener.closed.wait()
            finally:
                process.close()
    output, errors = (stream.decode(errors="replace") for stream in listener.streams.values())
    status = process.get_returncode() or 0
    status = status if status >= 0 else 128 - status
    if launch.growth and not listener.passed:
        # The kernel stops one long file, and a quick command can end between two checks.
        too_long = status == 128 + signal.SIGXFSZ
        if too_long or await asyncio.to_thread(launch.growth.is_over_limit, final=True):
            listener.stop(_disk_limit(limits))
    return Finished(status, output, errors, listener.passed)


async def _watch(pid: int, launch: Launch, limits: Sandbox, listener: _Listener) -> None:
    """The kernel's limits are for each process, and root is exempt from some. This sums them."""
    usage = TreeUsage(pid)

    async def watch_processes() -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            await asyncio.to_thread(usage.measure)
            if len(usage.pids) - launch.wrappers > limits.processes:
                listener.stop(f"{limits.processes} processes")
            elif usage.memory_bytes > limits.memory_mb * 2**20:
                listener.stop(f"{limits.memory_mb} MB of memory")
            elif usage.cpu_seconds > limits.cpu_seconds:
                listener.stop(f"{limits.cpu_seconds:g} s of CPU time")

    async def watch_disk() -> None:
        while launch.growth:
            await asyncio.sleep(_WATCH_SECONDS)
            if await asyncio.to_thread(launch.growth.is_over_limit, usage.pids):
                listener.stop(_disk_limit(limits))

    # Apart, so that the walk of a large workspace does not hold up the other checks.
    await asyncio.gather(watch_processes(), watch_disk())


def _disk_limit(limits: Sandbox) -> str:
    return f"{limits.disk_mb} MB of added disk space"


@contextmanager
def guarded_group(grace: int = 0) -> Iterator[int]:
    """A new process group. It ends with the block, or `grace` seconds after this process."""
    with Popen([*_GUARD, str(grace)], stdin=PIPE, process_group=0) as guard:
        try:
            yield guard.pid
        finally:
            os.killpg(guard.pid, signal.SIGKILL)


class Child:
    """A running program. Its whole process group ends with the `with` block.

    With `grace`, its input stays open. Closing that asks it to stop, and it has so many seconds.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        cwd: Path,
        *,
        input: bytes = b"",
        env: Mapping[str, str] | None = None,
        errors: IO[bytes] | int = STDOUT,
        grace: int = 0,
        descriptors: Sequence[int] = (),
    ) -> None:
        self._grace = grace
        with ExitStack() as stack:
            group = stack.enter_context(guarded_group(grace))
            self._process = Popen(
                command,
                bufsize=0,
                cwd=cwd,
                env=env,
                stdin=PIPE,
                stdout=PIPE,
                stderr=errors,
                pass_fds=descriptors,
                process_group=group,
            )
            stack.enter_context(self._process)
            stack.callback(self.kill)
            assert self._process.stdin
            with suppress(BrokenPipeError):
                while input:
                    input = input[self._process.stdin.write(input) :]
            if not grace:
                self._process.stdin.close()
            self._cleanup = stack.pop_all()

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def output_descriptor(self) -> int:
        assert self._process.stdout
        return self._process.stdout.fileno()

    def wait(self, seconds: float) -> int | None:
        with suppress(TimeoutExpired):
            self._process.wait(seconds)
        return self.status

    def output(self) -> Iterator[bytes]:
        """Yield what it prints, and nothing whenever it is silent, until it has ended."""
        pipe = self._process.stdout
        assert pipe
        readable = select.poll()  # `select` cannot take a descriptor above 1,023.
        readable.register(pipe, select.POLLIN)
        # Not until the pipe closes, since what the program started may hold that open.
        while self.status is None:
            alive = self._process.poll() is None
            ready = readable.poll(1000 * _WATCH_SECONDS * alive)
            chunk = os.read(pipe.fileno(), 2**20) if ready else b""
            if ready and not chunk:
                self.wait(_WATCH_SECONDS)
            yield chunk

    def kill(self) -> None:
        self._process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            if self._grace and self._process.stdin:
                self._process.stdin.close()
                deadline = time.monotonic() + self._grace
                for _ in self.output():
                    if time.monotonic() > deadline:
                        break
