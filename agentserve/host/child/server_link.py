"""A host's connection to the server."""

import asyncio
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from agentserve.host.notices import MAX_OPEN_CALLBACKS, Began
from agentserve.host.wire import Message, Wire

R = TypeVar("R")
Handler = Callable[[Any], Awaitable[Any]]

current_call: ContextVar[int] = ContextVar("current_call", default=0)
"""The id of the server's call that this code runs for."""

_READ_BYTES = 2**18


class ServerLink:
    """Writing blocks, so that any thread may send, and a line is out before a crash."""

    def __init__(self, channel: socket.socket, loop: asyncio.AbstractEventLoop) -> None:
        self._socket, self.loop = channel, loop
        self._socket.setblocking(True)
        self._writing = threading.RLock()
        self._places: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()
        self.is_open, self._is_unheard = True, False

    def serve(self, handlers: Mapping[type[Message[Any]], Handler]) -> None:
        async def answer(message: Any, id: int) -> Any:
            current_call.set(id)
            return await handlers[type(message)](message)

        def start(message: Any, id: int, within: int) -> asyncio.Task[Any]:
            return self.loop.create_task(answer(message, id), context=copy_context())

        self._wire = Wire(self._write, handlers, start, is_host=True)
        self.loop.add_reader(self._socket, self._read)

    async def ask(self, message: Message[R], within: int) -> R:
        if asyncio.get_running_loop() is not self.loop:  # A plain `def` may run a loop of its own.
            asked = asyncio.run_coroutine_threadsafe(self.ask(message, within), self.loop)
            return await asyncio.wrap_future(asked)
        async with self._places.setdefault(within, asyncio.Semaphore(MAX_OPEN_CALLBACKS)):
            id, answer = self._wire.call(message, within)
            try:
                return await answer
            except asyncio.CancelledError:
                self._wire.cancel(id)
                raise

    def begin(self) -> None:
        """Say that the present call begins. If the server cannot hear that, it must not begin."""
        self.notify(Began())
        if self._is_unheard:
            os._exit(0)

    @property
    def call_is_cancelled(self) -> bool:
        return current_call.get() in self._wire.cancelled

    def leave_to_parent(self) -> None:
        """In a fork, whose frames would mix with the host's."""
        self._writing = threading.RLock()
        self._socket.close()

    def notify(self, message: Message[None]) -> None:
        self._wire.notify(message, current_call.get())

    def _write(self, frame: bytes) -> None:
        with self._writing:
            try:
                self._socket.sendall(frame)
            except OSError:  # The server has gone, which the next read shows.
                self._is_unheard = True

    def _read(self) -> None:
        data = b""
        with suppress(OSError):
            data = self._socket.recv(_READ_BYTES)
        if data:
            self._wire.feed(data)
        else:
            self.is_open = False
            self.loop.stop()
