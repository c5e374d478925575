"""What passes between the supervisor and a worker, over two pairs of Unix sockets.

One pair carries clients' connections. The other carries lines of JSON, each `[kind, payload]`:

- `status`, from a worker, is a `Status`. The first says that the worker is ready.
- `leaving`, from a worker, asks for no more connections.
- `retire` has a worker finish its work while the others serve, and `stop` ends it as SIGTERM does.
- `hints`, from a worker, is passed on to all others.
- `gather`, from a worker, has the supervisor send `report` to each. It collects their `metrics`,
  and answers with `gathered`.

After an upgrade, an old supervisor speaks to new workers. So both ends ignore an unknown kind.
"""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, Self, TypedDict

VARIABLE = "_AGENTSERVE_SUPERVISOR"
STATUS_SECONDS = 0.25

_LONGEST_LINE = 2**28
_MOST_UNSENT = 2**20


class Assignment(TypedDict):
    """What a worker finds in `VARIABLE`."""

    connections: int
    messages: int
    url: str
    slot: int | None
    """The place in the state root of the worker that died, whose turns it takes back at once."""
    is_first: bool
    """It prints the banner."""
    may_migrate: bool


class Status(TypedDict):
    connections: int
    received: int
    """How many connections it has ever had. Any others are still on their way to it."""
    slot: int
    problems: list[str]


class Wire:
    def __init__(
        self, connections: socket.socket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.connections, self._reader, self._writer = connections, reader, writer

    @classmethod
    async def open(cls, connections: socket.socket, messages: socket.socket) -> Self:
        connections.setblocking(False)
        streams = await asyncio.open_unix_connection(sock=messages, limit=_LONGEST_LINE)
        return cls(connections, *streams)

    def send(self, kind: str, payload: Any = None) -> None:
        if self._writer.is_closing():
            return
        # A hint may be lost, and must not pile up for a process that is stuck.
        if kind != "hints" or self._writer.transport.get_write_buffer_size() < _MOST_UNSENT:
            self._writer.write(json.dumps([kind, payload]).encode() + b"\n")

    async def messages(self) -> AsyncIterator[tuple[str, Any]]:
        """Yield messages until the other process has ended."""
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                kind, payload = json.loads(await self._reader.readuntil())
                yield kind, payload

    def send_connection(self, descriptor: int) -> bool:
        """Return whether the other end will get it. The caller still closes its own copy."""
        try:
            socket.send_fds(self.connections, [b"."], [descriptor])
        except OSError:
            return False
        return True

    def arrived_connections(self) -> Iterator[socket.socket]:
        with suppress(BlockingIOError):
            while (received := self._receive())[0]:
                yield from (socket.socket(fileno=descriptor) for descriptor in received[1])
            # The other end has gone, and this socket would be readable for ever.
            asyncio.get_running_loop().remove_reader(self.connections)

    def _receive(self) -> tuple[bytes, list[int]]:
        try:
            return socket.recv_fds(self.connections, 1, 1)[:2]
        except ConnectionError:
            return b"", []

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.connections)
        self.connections.close()
        self._writer.close()
