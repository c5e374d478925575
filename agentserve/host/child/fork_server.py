"""Imports a host's modules once, and forks a host for each request. It never starts a thread.

A request is one byte with three descriptors: the host's socket, its output, and a socket for this
request. On the last, the server sends a line of JSON, and gets a line with the process id and
later one with the exit status.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import time
from contextlib import suppress

from agentserve.host import calls, wire

IDLE_SECONDS = 30
_NEEDED_BY_MOST = (calls.Start, calls.ReadFile, calls.CheckInput, calls.RunTool)
# A service manager may signal all of the server's processes, and hosts outlast that.
_HANDLED = (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM)


def serve(descriptor: int) -> int:
    """Return only in a new host, with the descriptor of its socket."""
    wire.prepare(_NEEDED_BY_MOST)
    importlib.import_module("concurrent.futures.thread")
    gc.freeze()  # A collection in a host would copy every page that it shares.
    server = _ForkServer(socket.socket(fileno=descriptor))
    while (channel := server.step()) is None:
        pass
    return channel


class _ForkServer:
    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._hosts: dict[int, socket.socket] = {}
        self._signals = os.pipe()
        os.set_blocking(self._signals[1], False)
        signal.set_wakeup_fd(self._signals[1], warn_on_full_buffer=False)
        self._handlers = {number: signal.signal(number, lambda *_: None) for number in _HANDLED}
        self._poll = select.poll()
        self._poll.register(requests, select.POLLIN)
        self._poll.register(self._signals[0], select.POLLIN)
        requests.sendall(b"\n")

    def step(self) -> int | None:
        # It stays while it has hosts, since only their parent learns how they end.
        idle_ms = IDLE_SECONDS * 1000 if self._requests.fileno() >= 0 else 0
        if not (ready := dict(self._poll.poll(None if self._hosts else idle_ms))):
            os._exit(0)
        if self._signals[0] in ready:
            os.read(self._signals[0], 4096)
            self._report_ended()
        return self._take_request() if self._requests.fileno() in ready else None

    def _report_ended(self) -> None:
        while self._hosts and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with self._hosts.pop(ended[0]) as report, suppress(OSError):
                report.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    def _take_request(self) -> int | None:
        descriptors: list[int] = []
        with suppress(ConnectionError):
            descriptors = socket.recv_fds(self._requests, 1, 3)[1]
        if len(descriptors) < 3:  # The server has gone, or this process may open no more files.
            self._poll.unregister(self._requests)
            self._requests.close()
            for descriptor in descriptors:
                os.close(descriptor)
            return None
        channel, output, report = *descriptors[:2], socket.socket(fileno=descriptors[2])
        try:
            pid = os.fork()
        except OSError:
            report.close()  # The server then starts a fresh host, or says why it cannot.
        else:
            if not pid:
                self._leave_behind()
                _become_host(output, report)
                return channel
            self._hosts[pid] = report
        os.close(channel)
        os.close(output)
        return None

    def _leave_behind(self) -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        for each in (self._requests, *self._hosts.values()):
            each.close()
        for descriptor in self._signals:
            os.close(descriptor)


def _become_host(output: int, report: socket.socket) -> None:
    """The host reads its own environment, so that none is left for a later host to find."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    with report, report.makefile("rb") as lines:
        asked = json.loads(lines.readline())
        os.setpgid(0, asked["group"])
        os.chdir(asked["cwd"])
        os.environ.clear()
        os.environ.update(asked["env"])
        report.sendall(b"%d\n" % os.getpid())
    time.tzset()
    importlib.invalidate_caches()
