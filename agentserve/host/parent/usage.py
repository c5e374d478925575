"""Measures the memory and CPU time of every host, with those of the processes that it started.

One thread serves all hosts, and reads only the machine's new processes to learn whose they are. A
walk of every process for each host would be most of an idle server's work.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from agentserve.host.parent.status import HostStatus
from agentserve.polling import until_next_poll

_BUSY_SECONDS = 0.25
_CHECKS_AN_IDLE_MEASURE = 8


class Usage:
    """One host's. The callbacks are called on the measuring thread."""

    def __init__(
        self,
        pid: int,
        status: HostStatus,
        limit_mb: Callable[[], int],
        on_excess: Callable[[], object],
        on_exit: Callable[[], object],
    ) -> None:
        self.pid, self._status, self._limit_mb = pid, status, limit_mb
        self._on_excess, self._on_exit = on_excess, on_exit
        self.is_busy = True
        self.group = 0
        self.members: dict[int, psutil.Process] = {}
        self._cpu_seconds = 0.0
        with suppress(OSError, psutil.Error):
            self.group, self.members[pid] = os.getpgid(pid), psutil.Process(pid)
        status.memory_by_pid[pid] = 0
        _monitor.add(self)

    def end(self) -> None:
        """Stop measuring, and kill what the host started, also outside its process group."""
        with _monitor.lock:
            _monitor.adopt_new()
            _monitor.hosts.discard(self)
            self._status.memory_by_pid.pop(self.pid, None)
        for member in self.members.values():
            with suppress(psutil.Error):
                member.kill()

    def measure(self) -> None:
        memory, cpu_seconds = 0, 0.0
        for pid, member in list(self.members.items()):
            try:
                with member.oneshot():
                    if pid == self.pid and member.status() == psutil.STATUS_ZOMBIE:
                        raise psutil.ZombieProcess(pid)
                    cpu_seconds += sum(member.cpu_times()[:4])
                    memory += member.memory_info().rss
            except psutil.Error:
                del self.members[pid]
        limit = self._limit_mb() * 2**20
        if memory > limit and len(self.members) > 1:
            memory = sum(map(_share_of_memory, self.members.values()))
        self._status.memory_by_pid[self.pid] = memory
        self._status.cpu_seconds += max(cpu_seconds - self._cpu_seconds, 0)
        self._cpu_seconds = cpu_seconds
        if self.pid not in self.members:
            self._on_exit()  # A fork of the host may be keeping its socket open.
        elif memory > limit:
            self._on_excess()


def _share_of_memory(process: psutil.Process) -> int:
    """Slower to read, but pages that forks share are counted once."""
    with suppress(psutil.Error, AttributeError):
        return int(process.memory_full_info().pss)
    with suppress(psutil.Error):
        return int(process.memory_info().rss)
    return 0


class _Monitor:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.hosts: set[Usage] = set()
        self._added: list[Usage] = []
        self._adding = threading.Lock()  # The event loop must not wait for a measurement.
        self._seen: set[int] = set()
        self._is_running = False

    def add(self, usage: Usage) -> None:
        with self._adding:
            self._added.append(usage)
            if not self._is_running:
                self._is_running = True
                threading.Thread(target=self._run, name="host-usage", daemon=True).start()

    def adopt_new(self) -> None:
        pids = set(psutil.pids())
        with self._adding:
            added, self._added = self._added, []
        for usage in added:
            self.hosts.add(usage)
            self._seen = {pid for pid in self._seen if pid < usage.pid}
        new, self._seen = pids - self._seen, pids
        if not new:
            return
        owners = {pid: usage for usage in self.hosts for pid in usage.members}
        groups = {usage.group: usage for usage in self.hosts if usage.group}
        for pid in sorted(new - owners.keys() - groups.keys()):  # A parent is mostly first.
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if owner := owners.get(process.ppid()) or groups.get(os.getpgid(pid)):
                    owner.members[pid], owners[pid] = process, owner

    def _run(self) -> None:
        checks = 0
        while True:
            time.sleep(until_next_poll(_BUSY_SECONDS))
            checks += 1
            with self.lock:
                with self._adding:
                    if not (self.hosts or self._added):
                        self._is_running = False
                        return
                everyone = checks % _CHECKS_AN_IDLE_MEASURE == 0
                if everyone or self._added or any(usage.is_busy for usage in self.hosts):
                    self.adopt_new()
                for usage in self.hosts:
                    if everyone or usage.is_busy:
                        usage.measure()


_monitor = _Monitor()
