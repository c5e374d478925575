"""Accepts the port's connections, and passes each to the worker that has the fewest.

The worker then has the client's own socket, so no request or reply passes through here. Workers
that all accepted from one socket would share it unevenly, since the first to wake takes a burst.
"""

import asyncio
import logging
import socket
from collections import deque
from collections.abc import Mapping

from agentserve.server.workers.child import Child

logger = logging.getLogger("agentserve.workers")

_RETRY_SECONDS = 0.05
_STALLED_SECONDS = 2


class Balancer:
    def __init__(self, listener: socket.socket, serving: Mapping[int, Child]) -> None:
        self._listener, self._serving = listener, serving
        self._waiting: deque[socket.socket] = deque()
        self._last = 0
        self._retry: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)

    def open(self) -> None:
        self._retry = None
        self._loop.add_reader(self._listener, self._accept)
        self._accept()

    def close(self) -> None:
        """Pass on the connections that have arrived, and refuse later ones."""
        self._accept()
        self._loop.remove_reader(self._listener)
        if self._retry:
            self._retry.cancel()
        self._listener.close()
        while self._waiting:
            self._waiting.pop().close()

    def take_back(self, child: Child) -> None:
        """Move the kept-alive connections of a worker that is leaving to the others."""
        self._waiting.extend(child.wire.arrived_connections())
        if self._listener.fileno() < 0:
            while self._waiting:
                self._waiting.pop().close()
        elif not self._pass_waiting():
            self._pause()

    def _accept(self) -> None:
        while self._pass_waiting():
            try:
                self._waiting.append(self._listener.accept()[0])
            except BlockingIOError:
                return
            except ConnectionAbortedError:
                continue
            except OSError as error:
                logger.error("A connection cannot be accepted: %s", error.strerror)
                break
        self._pause()

    def _pause(self) -> None:
        """While no worker has room, new connections wait in the kernel's backlog."""
        if not self._retry:
            self._loop.remove_reader(self._listener)
            self._retry = self._loop.call_later(_RETRY_SECONDS, self.open)

    def _pass_waiting(self) -> bool:
        while self._waiting:
            able = [child for child in self._serving.values() if not child.left.is_set()]
            for child in sorted(able, key=self._rank):
                if child.wire.send_connection(self._waiting[0].fileno()):
                    child.given += 1
                    self._last = child.number
                    self._waiting.popleft().close()
                    break
            else:
                return False
        return True

    def _rank(self, child: Child) -> tuple[bool, int, bool, int]:
        """Workers with as many connections take turns."""
        is_stalled = child.silent_seconds > _STALLED_SECONDS
        return is_stalled, child.connections, child.number <= self._last, child.number
