"""A real server that can be killed, and comes back on the same port and state root."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from agentserve import serve
from benchmarks.crashes.customers import Staff
from benchmarks.crashes.evidence import Kill, Lifetime

FINANCE = ("first", "second")
_TOKENS = [
    ["backend", "--scope=chat", "--scope=users"],
    *([name, "--scope=approve", "--group=finance"] for name in FINANCE),
    ["outsider", "--scope=approve"],
]


class RestartingServer:
    """Serves the agents in `folder/agents`, and keeps what each process logged in `log_file`."""

    def __init__(self, folder: Path, env: dict[str, str]) -> None:
        self.lives: list[Lifetime] = []
        self.state_root, self.log_file = folder / "state", folder / "server.log"
        self._agents, self._env = folder / "agents", env
        self.staff = self._create_tokens()
        self._start(port=0)

    @property
    def url(self) -> str:
        return self.server.url

    def kill_if(self, is_busy: Callable[[], bool], *, was_left_alone: bool) -> Kill | None:
        """`is_busy` is asked again after the signal, since the work may have ended just before."""
        cpu = self._cpu_seconds()
        if not is_busy():
            return None
        sent = time.time()
        self.server.process.kill()
        in_flight = is_busy()
        self.server.process.wait()
        done = time.time()
        life = Lifetime(self._started, self._ready, done, self._cpu_to_start, cpu, was_left_alone)
        self.lives.append(life)
        return Kill(sent, done, "", in_flight)

    def restart(self, *, dev: bool = False) -> None:
        self.close()
        self._start(httpx.URL(self.url).port, dev=dev)

    def close(self) -> None:
        self.server.close()
        with self.log_file.open("a") as log:
            log.write(self.server.log)

    def _start(self, port: int | None, *, dev: bool = False) -> None:
        self._started = time.time()
        self.server = serve(
            self._agents, env=self._env, state_root=self.state_root, port=port, dev=dev
        )
        self._ready = (self.state_root / "server.json").stat().st_mtime
        self._cpu_to_start = self._cpu_seconds()

    def _cpu_seconds(self) -> float:
        server, seconds = psutil.Process(self.server.pid), 0.0
        for process in (server, *server.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])  # With the children that have ended.
        return seconds

    def _create_tokens(self) -> Staff:
        """All in one process, since each costs as much as a server's start."""
        script = (
            "from django.core.management import call_command\n"
            f"for arguments in {_TOKENS}: call_command('create_token', *arguments)"
        )
        manage = [sys.executable, "-P", "-m", "agentserve", "manage"]
        printed = subprocess.check_output(
            [*manage, "--state-root", str(self.state_root), "shell", "-v0", "-c", script],
            env=os.environ | self._env,
            text=True,
        )
        backend, first, second, outsider = (
            {"Authorization": f"Bearer {token}"} for token in printed.split()
        )
        return Staff(backend, (first, second), outsider)
