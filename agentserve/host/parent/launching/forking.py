"""Has a fork server make hosts, which spares each of them the import of the SDK.

It holds none of the server's keys. A host that is confined, or has packages or an interpreter of
its own, starts as a new interpreter instead. Forked hosts share one seed for `hash()`, and `ps`
shows them with the fork server's command line. If it is killed its hosts go on, but their exit
status is lost.
"""

import asyncio
import json
import logging
import os
import select
import site
import socket
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import psutil

from agentserve.harness.processes import guarded_group

logger = logging.getLogger("agentserve.hosts")

ENTRY = Path(__file__).parents[2] / "child" / "entry.py"
_START_SECONDS = 30
# A fork takes milliseconds. This limit is for a fork server that hangs.
_ANSWER_SECONDS = 3
# The prefixes of what is read only as a process starts. The fork server has no other variable.
_READ_AT_START = (
    *("PYTHON", "PYDANTIC_", "COVERAGE_", "HOME", "LANG", "LC_"),
    *("LD_", "GLIBC_", "MALLOC_", "OPENSSL_"),
)


class ForkedHost:
    """Like a `Child`: it has a guarded process group, which ends with `__exit__` or the server."""

    def __init__(
        self, requests: socket.socket, channel: socket.socket, env: Mapping[str, str]
    ) -> None:
        self.status: int | None = None
        self._reported = False
        with ExitStack() as stack, ExitStack() as handed_over:
            self._report, theirs = socket.socketpair()
            stack.enter_context(self._report).settimeout(_ANSWER_SECONDS)
            handed_over.enter_context(theirs)
            self.output_descriptor, output = os.pipe()
            stack.callback(os.close, self.output_descriptor)
            handed_over.callback(os.close, output)
            group = stack.enter_context(guarded_group())
            socket.send_fds(requests, [b"\n"], [channel.fileno(), output, theirs.fileno()])
            handed_over.close()
            asked = {"group": group, "cwd": str(Path.cwd()), "env": dict(env)}
            self._report.sendall(json.dumps(asked).encode() + b"\n")
            self._lines = stack.enter_context(self._report.makefile("rb", buffering=0))
            # A fork that ends at once leaves only its status, which is 1 or minus a signal.
            self.pid = int(self._lines.readline() or 0)
            if self.pid <= 1:
                raise ConnectionError("it made no process")
            self._process = None
            with suppress(psutil.Error):
                self._process = psutil.Process(self.pid)
            self._cleanup = stack.pop_all()

    def wait(self, seconds: float) -> int | None:
        """The status stays None if the fork server has died first."""
        if not self._reported:
            report = select.poll()
            report.register(self._report, select.POLLIN)
            if report.poll(seconds * 1e3) or self._has_ended():
                self._reported = True
                with suppress(OSError, ValueError):
                    self.status = int(self._lines.readline())
        return self.status

    def kill(self) -> None:
        with suppress(psutil.Error):  # It refuses if the id has become another process's.
            if self._process:
                self._process.kill()

    def _has_ended(self) -> bool:
        with suppress(psutil.Error):
            if self._process and self._process.is_running():
                return self._process.status() == psutil.STATUS_ZOMBIE
        return True

    def __exit__(self, *exception: object) -> None:
        with self._cleanup:
            self.kill()
            self.wait(_ANSWER_SECONDS)
            while not self._has_ended():  # With the fork server dead, nothing reports its end.
                time.sleep(0.01)


class _ForkServer:
    """The process leaves by itself once it has no host, and is idle or `requests` has closed."""

    def __init__(self) -> None:
        self.made_for = _installation()
        self.started: Future[None] = Future()
        self.started.set_running_or_notify_cancel()  # No waiter can cancel it then.
        self.requests, theirs = socket.socketpair()
        self.requests.settimeout(_START_SECONDS)
        with theirs:
            self.process = Popen(
                [sys.executable, "-P", ENTRY, "--fork-server", str(theirs.fileno())],
                env=_read_at_start(os.environ),
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        threading.Thread(target=self._watch, name="fork-server", daemon=True).start()

    def _watch(self) -> None:
        try:
            self.requests.recv(1)
            self.requests.settimeout(_ANSWER_SECONDS)
        except OSError:
            self.process.kill()
        self.started.set_result(None)
        output = self.process.communicate()[0].decode(errors="replace")
        _discard(self)
        if status := self.process.returncode:
            logger.warning("The hosts' fork server ended with status %d. %s", status, output)


_current: _ForkServer | None = None
_lock = threading.RLock()


def suits(env: Mapping[str, str]) -> bool:
    """Whether a fork would be the same as a fresh process. Other systems' libraries forbid it."""
    return sys.platform == "linux" and _read_at_start(env) == _read_at_start(os.environ)


def start() -> Future[None]:
    """Start the fork server, unless it runs. The future is done once it can fork, or has failed."""
    global _current
    with _lock:
        if _current and _current.made_for != _installation():
            _discard(_current)
        _current = _current or _ForkServer()
        return _current.started


async def ready() -> None:
    await asyncio.wrap_future(start())


def fork(channel: socket.socket, env: Mapping[str, str]) -> ForkedHost | None:
    """None means that no fork server is ready. The next `start` replaces one that has failed."""
    with _lock:
        if not ((server := _current) and server.started.done()):
            return None
        try:
            return ForkedHost(server.requests, channel, env)
        except OSError as error:
            logger.warning("The hosts' fork server did not fork: %s", error)
            if isinstance(error, TimeoutError):
                server.process.kill()
            _discard(server)
            return None


def _discard(server: _ForkServer) -> None:
    global _current
    with _lock:
        server.requests.close()
        if _current is server:
            _current = None


def _read_at_start(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in env if name.startswith(_READ_AT_START)}


def _installation() -> object:
    """Changes when a package is installed, which only a new interpreter is sure to find."""
    folders = map(Path, (*site.getsitepackages(), site.getusersitepackages()))
    changed = [folder.stat().st_mtime_ns for folder in folders if os.access(folder, os.R_OK)]
    return changed, _read_at_start(os.environ)
