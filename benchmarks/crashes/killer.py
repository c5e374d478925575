"""Chooses when to kill what. A kill counts only if its process died with work under way."""

import random
import sys
import threading
import time
from pathlib import Path

from benchmarks.crashes.customers import PATIENCE_SECONDS
from benchmarks.crashes.evidence import Kill
from benchmarks.crashes.hosts import Host, Hosts
from benchmarks.crashes.model import Model
from benchmarks.crashes.server import RestartingServer

_POLL_SECONDS = 0.01
_SHARE_OF_CALLS = 0.85
# These kills do not count. They hit a host as it loads, checks an input or sends its answer.
_SHARE_OF_LOADS, _LOAD_SECONDS, _PAST_THE_END = 0.02, 0.05, 1.05
# Recovery is timed only in these lives, since a kill would cut the slow cases off. They also let
# every step finish before the ten crashes at which the server gives up on it.
_LEFT_ALONE_EVERY, _LEFT_ALONE_SECONDS = 10, 2.5


class Killer:
    def __init__(
        self,
        victim: RestartingServer,
        model: Model,
        reports: Path,
        seed: int,
        stop: threading.Event,
    ) -> None:
        self.kills: list[Kill] = []
        self._victim, self._model, self._reports, self._stop = victim, model, reports, stop
        self._chance = random.Random(seed)
        self._hosts = Hosts(reports, victim.server.pid)

    def run(self, kills: int, host_kills: int) -> None:
        """Raises TimeoutError if the server does no work."""
        while (kills or host_kills) and not self._stop.is_set():
            left_alone = len(self._victim.lives) % _LEFT_ALONE_EVERY == _LEFT_ALONE_EVERY // 2
            self._stop.wait(_LEFT_ALONE_SECONDS * left_alone)
            # With a share below zero, the server dies while it is still taking its turns back.
            share = self._chance.uniform(-0.3, 2.3) / kills if kills > 1 else 1
            host_kills -= self._kill_hosts(round(host_kills * min(share, 1)))
            if kills:
                kills -= self._kill_server(left_alone=left_alone)
            print(f"left: {kills} of the server, {host_kills} of hosts", file=sys.stderr)

    def _kill_hosts(self, wanted: int) -> int:
        counted, deadline = 0, time.monotonic() + PATIENCE_SECONDS
        planned: list[tuple[float, Host]] = []
        self._hosts.news()  # These calls began too long ago to aim at.
        while counted < wanted and self._pause(deadline):
            now = time.monotonic()
            for host, seconds in self._hosts.news():
                if self._chance.random() < (_SHARE_OF_CALLS if seconds else _SHARE_OF_LOADS):
                    span = seconds * _PAST_THE_END or _LOAD_SECONDS
                    planned.append((now + self._chance.uniform(0, span), host))
            due = [host for at, host in planned if at <= now]
            planned = [(at, host) for at, host in planned if at > now]
            for host in due:
                if counted < wanted and (kill := self._hosts.kill(host)):
                    self.kills.append(kill)
                    counted, deadline = counted + kill.in_flight, now + PATIENCE_SECONDS
        return counted

    def _kill_server(self, *, left_alone: bool) -> bool:
        deadline = time.monotonic() + PATIENCE_SECONDS
        self._stop.wait(self._chance.uniform(0, 0.3))
        kill = None
        while not kill:
            if not self._pause(deadline):
                return False
            if self._is_busy():
                kill = self._victim.kill_if(self._is_busy, was_left_alone=left_alone)
        self.kills.append(kill)
        self._model.streams_until = 0
        self._reports.write_bytes(b"")
        self._victim.restart()
        self._hosts = Hosts(self._reports, self._victim.server.pid)
        return kill.in_flight

    def _is_busy(self) -> bool:
        return time.time() < self._model.streams_until or self._hosts.have_a_call

    def _pause(self, deadline: float) -> bool:
        """Return whether to go on."""
        if time.monotonic() > deadline:
            raise TimeoutError(f"The server began no call for {PATIENCE_SECONDS} s.")
        return not self._stop.wait(_POLL_SECONDS)
