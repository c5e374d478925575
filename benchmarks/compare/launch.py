"""Starts any of the servers in the same way, so that none is timed by its own word.

That is why ours does not go through `agentserve.serve()`.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from agentserve.state import DATABASE_FILE
from benchmarks.compare import dialects, usage
from benchmarks.compare.model import Json
from benchmarks.compare.servers import Server, Unavailable
from benchmarks.compare.services import Services
from benchmarks.compare.workload import Workload

_START_SECONDS = 120
_STOP_SECONDS = 10
# Nothing else is passed on: no real key, proxy, tracing or setting may reach a server.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "TMPDIR")


@dataclass(frozen=True)
class Running:
    site: "Site"
    process: psutil.Process
    url: str
    http: aiohttp.ClientSession
    ready_seconds: float

    def conversation(self) -> dialects.Conversation:
        return self.site.launcher.server.dialect(self.http)

    def footprint(self) -> Json:
        """What agentserve's process tree holds, with its connections to the database."""
        if services := self.site.services:
            connections: float = services.connections()
        else:
            # Each connection has the write-ahead log open. SQLite keeps the main file for longer.
            log = f"{DATABASE_FILE}-wal"
            connections = usage.total(
                self.process, lambda each: sum(f.path.endswith(log) for f in each.open_files())
            )
        return usage.footprint(self.process) | {"connections": connections}


@dataclass(frozen=True)
class Launcher:
    """A server that is installed, and all that it takes to start it."""

    server: Server
    scratch: Path
    log: Path
    model_url: str = ""
    services: Services | None = None
    interpreter: Path = Path(sys.executable)
    # Where a peer was built.
    installed: Path = Path()
    workload: Workload = "standard"

    @contextmanager
    def new_site(self) -> Iterator["Site"]:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch)))
            for name, text in self.server.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text)
            yield Site(self, folder, self.services and stack.enter_context(self.services.scratch()))

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[Running]:
        """Run the server on data of its own, which is removed afterwards."""
        with self.new_site() as site:
            async with site.run() as running:
                yield running


@dataclass(frozen=True)
class Site:
    """A server's data, which outlasts a restart."""

    launcher: Launcher
    folder: Path
    services: Services | None

    @asynccontextmanager
    async def run(self) -> AsyncIterator[Running]:
        port = _free_port()
        url, began = f"http://127.0.0.1:{port}", time.perf_counter()
        with self._process(port) as process:
            async with dialects.client(url) as http:
                await self._until_ready(process, http)
                seconds = time.perf_counter() - began
                yield Running(self, psutil.Process(process.pid), url, http, seconds)

    @contextmanager
    def _process(self, port: int) -> Iterator[subprocess.Popen[bytes]]:
        launcher = self.launcher
        values = {"port": port, "installed": launcher.installed, "workload": launcher.workload}
        arguments = [argument.format(**values) for argument in launcher.server.arguments]
        if launcher.server.runtime == "python":
            arguments.insert(0, "-P")
        with launcher.log.open("ab") as log:
            process = subprocess.Popen(
                [launcher.interpreter, *arguments],
                cwd=self.folder,
                env=self._environment(port),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _environment(self, port: int) -> dict[str, str]:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "HOME": str(self.folder),
            "OPENAI_API_KEY": "none",
            "OPENAI_BASE_URL": f"{self.launcher.model_url}/v1",
            "WORKLOAD": self.launcher.workload,
        }
        if self.launcher.server.runtime == "node":
            env.update(NODE_ENV="production", HOST="127.0.0.1", PORT=str(port))
        if self.services:
            env.update(DATABASE_URL=self.services.database_url, REDIS_URL=self.services.redis_url)
        return {**env, **self.launcher.server.env}

    async def _until_ready(
        self, process: subprocess.Popen[bytes], http: aiohttp.ClientSession
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while process.poll() is None:
                    with suppress(aiohttp.ClientError):
                        async with http.get(self.launcher.server.ready_path):
                            return
                    await asyncio.sleep(0.01)
        log = self.launcher.log
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"Did not start; see {log.name}. {last_line[-200:]}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
