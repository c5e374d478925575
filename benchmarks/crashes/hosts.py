"""Follows what a server's hosts say they are doing, and kills them."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.crashes.evidence import Kill


@dataclass
class Host:
    process: psutil.Process
    agent: str
    calls: int = 0  # Whose function has begun, and has not ended.


class Hosts:
    """Those of one server process. The agent's `lib/ledger.py` writes `reports`."""

    def __init__(self, reports: Path, server_pid: int) -> None:
        self._reports, self._server_pid = reports, server_pid
        self._offset = 0
        self._alive: dict[int, Host] = {}
        self._news: list[tuple[Host, float]] = []

    @property
    def have_a_call(self) -> bool:
        self._read()
        return any(host.calls for host in self._alive.values())

    def news(self) -> list[tuple[Host, float]]:
        """Each call that has begun, with its duration, and each host that is loading, with 0."""
        self._read()
        news, self._news = self._news, []
        return news

    def kill(self, host: Host) -> Kill | None:
        """Return None if it has ended already."""
        if not _is_alive(host.process):
            return None
        sent = time.time()
        with suppress(psutil.NoSuchProcess):  # psutil refuses an id that is another's by now.
            host.process.kill()
        while _is_alive(host.process):
            time.sleep(0.002)
        done = time.time()
        self._read()  # It can report no more, so a call that is open now was cut off.
        self._alive.pop(host.process.pid, None)
        return Kill(sent, done, host.agent, in_flight=host.calls > 0)

    def _read(self) -> None:
        if self._reports.stat().st_size == self._offset:
            return
        with self._reports.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._offset += len(line) + 1
            pid, agent, what, seconds = line.decode().split()
            if what == "loading":
                self._add(int(pid), agent)
            if host := self._alive.get(int(pid)):
                host.calls += (what == "began") - (what == "ended")
                if what != "ended":
                    self._news.append((host, float(seconds)))

    def _add(self, pid: int, agent: str) -> None:
        self._alive.pop(pid, None)
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if any(parent.pid == self._server_pid for parent in process.parents()):
                self._alive[pid] = Host(process, agent)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
