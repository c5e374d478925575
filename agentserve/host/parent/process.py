"""One running host process, and the calls that it has."""

import asyncio
import contextvars
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from agentserve import logs
from agentserve.host import callbacks, notices
from agentserve.host.calls import SetUpBreakpoints
from agentserve.host.errors import HostDied
from agentserve.host.parent.calling.callback_handlers import HANDLERS, CallScope
from agentserve.host.parent.calling.kept_errors import KeptErrors
from agentserve.host.parent.calling.open_call import OpenCall, call_back
from agentserve.host.parent.debugger import terminal_address
from agentserve.host.parent.launching.launch import HostSpec, launch
from agentserve.host.parent.output import HostOutput
from agentserve.host.parent.spans import CallTrace, call_trace
from agentserve.host.parent.status import HostStatus
from agentserve.host.parent.usage import Usage
from agentserve.host.wire import Message, Wire
from agentserve.sdk.context import Context

R = TypeVar("R")

logger = logging.getLogger("agentserve.hosts")

STOPPED = "The agent's process was stopped."

# A host that keeps the server's loop this long is not read for as long again.
_SLICE_SECONDS = 0.01
_MAX_UNREAD_BYTES = 2**30
_OUTPUT = (callbacks.Logged, callbacks.Printed, callbacks.SpanEnded)
_NOTICES = (*_OUTPUT, notices.Began, notices.Blocked, notices.Piece)


class Owner(Protocol):
    slug: str
    spec: HostSpec
    status: HostStatus
    memory_mb: int

    @property
    def root(self) -> Path: ...

    def ended(self, process: "HostProcess", *, failed: bool) -> None: ...


class HostProcess(asyncio.Protocol):
    """Everything here runs on one event loop."""

    def __init__(self, owner: Owner) -> None:
        self._owner, self._loop = owner, asyncio.get_running_loop()
        self._calls: dict[int, OpenCall] = {}
        self._errors = KeptErrors()
        self._transport: asyncio.Transport | None = None
        self.variables = contextvars.Context()
        self.variables.run(logs.bind, agent=owner.slug)
        self.ended: str | None = None
        self.gone = asyncio.Event()
        self.retired = False
        self.blocked_since: float | None = None
        self._output = HostOutput(owner.root, self._note_block)
        self._trace: CallTrace | None = None
        accepted = [*_NOTICES, *HANDLERS]
        self._wire = Wire(
            self._write, accepted, self._serve, self._errors.describe, self._errors.rebuild
        )
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._child = launch(owner.spec, theirs)
            except BaseException:
                self._socket.close()
                raise
        self.pid = self._child.pid
        excess, exited = partial(self._soon, self._passed_memory), partial(self._soon, self._died)
        self._usage = Usage(self.pid, owner.status, lambda: owner.memory_mb, excess, exited)
        os.set_blocking(self._child.output_descriptor, False)
        self._listen_to_output()

    async def connect(self) -> None:
        await self._loop.create_unix_connection(lambda: self, sock=self._socket)
        self._wire.notify(SetUpBreakpoints(self._owner.slug, terminal_address()))

    @property
    def is_busy(self) -> bool:
        """Whether anyone waits for a call that could not begin afresh in another process."""
        return any(call.began_at and not call.lasting for call in self._calls.values())

    def call(
        self, message: Message[Any], ctx: Context | None = None, *, lasting: bool = False
    ) -> OpenCall:
        """Callbacks reach `ctx` until `finish`. A `lasting` call does not keep a retired host."""
        if self.ended:
            raise HostDied(self.ended)
        id, answer = self._wire.call(message)
        self._calls[id] = OpenCall(id, answer, CallScope(ctx) if ctx else None, lasting)
        self._usage.is_busy = True
        self._trace = call_trace.get() or self._trace  # Kept, since a span may outlast its call.
        return self._calls[id]

    async def ask(self, message: Message[R]) -> R:
        call = self.call(message)
        try:
            return cast(R, await call.answer)
        finally:
            self.finish(call)

    def cancel(self, call: OpenCall) -> None:
        self._wire.cancel(call.id)
        call.cancel_callbacks(callbacks.RunCommand)  # A plain `def` cannot end its own command.

    def finish(self, call: OpenCall) -> None:
        self._calls.pop(call.id, None)
        call.cancel_callbacks(callbacks.RunCommand)
        self._output.end_call(call.id)
        self._usage.is_busy = not all(each.lasting for each in self._calls.values())
        if self.retired:
            self.retire()

    def retire(self) -> None:
        """End the process as soon as it has no call that anyone waits for."""
        self.retired = True
        if not self.is_busy:
            self.kill(STOPPED)

    def kill(self, why: str, *, failed: bool = False) -> None:
        """Its calls fail once it is gone, so that none runs again beside its first run."""
        if self.ended:
            return
        self.ended = why
        self._child.kill()
        self._read_last_words()
        self._output.close()
        self._transport.abort() if self._transport else self._socket.close()
        self._loop.remove_reader(self._child.output_descriptor)
        self._owner.ended(self, failed=failed)
        self._reaping = self._loop.create_task(self._reap(why))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.ended or not self._transport:
            return
        if self._feed(data, time.monotonic() + _SLICE_SECONDS):
            self._transport.pause_reading()
            self._loop.call_later(_SLICE_SECONDS, self.data_received, b"")
        elif not data:
            self._transport.resume_reading()

    def eof_received(self) -> bool:
        self._died()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._died()

    def _feed(self, data: bytes, until: float) -> bool:
        try:
            return self._wire.feed(data, until)
        except (ValueError, TypeError, RecursionError) as error:
            if not self.ended:
                self.variables.run(logger.error, "The host sent what cannot be read: %s", error)
            why = "The agent's process sent what the server cannot read, and was stopped."
            self.kill(why, failed=True)
            return False

    def _read_last_words(self) -> None:
        """Learn of every call that began. After the shutdown, the host can begin no other."""
        unread = b""
        with suppress(OSError):
            if sys.platform == "linux":  # Other systems drop what is unread.
                self._socket.shutdown(socket.SHUT_RD)
            while data := self._socket.recv(2**18, socket.MSG_DONTWAIT):
                unread += data
        self._feed(unread, float("inf"))
        self._read_output()

    async def _reap(self, why: str) -> None:
        def reap() -> None:
            self._usage.end()
            self._child.__exit__()

        try:
            await asyncio.to_thread(reap)
        finally:
            for call in self._calls.values():
                call.cancel_callbacks(callbacks.WaitForTurn, callbacks.RunCommand)
            self._calls.clear()
            self._errors.clear()
            self._wire.close(HostDied(why))
            self.gone.set()

    def _died(self) -> None:
        if not self.ended:
            status = self._child.wait(0.1)
            if self._owner.spec.confinement and status and status - 128 in signal.valid_signals():
                status = 128 - status  # As bubblewrap passes a signal on.
            cause = _cause(status)
            self._read_output()
            place = self._output.crash_place()
            self.kill(f"The agent's process {cause}{place and f' in {place}'}.", failed=True)

    def _passed_memory(self) -> None:
        limit = f"its memory limit of {self._owner.memory_mb} MB"
        self.kill(f"The agent's process passed {limit}, and was stopped.", failed=True)

    def _soon(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function)

    def _write(self, frame: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame)
            if self._transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                self._transport.abort()

    def _serve(self, message: Any, id: int, within: int) -> asyncio.Task[Any] | None:
        call = self._calls.get(within)
        if isinstance(message, callbacks.Logged | callbacks.Printed):
            variables = (call.variables if call else self.variables).copy()
            # A bound agent wins over a record's own fields, which could name another.
            variables.run(logs.bind, agent=self._owner.slug)
            variables.run(self._output.said, message, call.id if call else 0)
        elif isinstance(message, callbacks.SpanEnded):
            if self._trace:
                self.variables.copy().run(self._trace.send, message)
        elif isinstance(message, notices.Blocked):
            innermost = message.stack[0].function[:200] if message.stack else "unknown code"
            self._note_block(self._output.place(message.stack) or innermost)
        elif isinstance(message, notices.Began):
            self.blocked_since = None
            if call and not call.began_at:
                call.began_at = time.monotonic()
        elif isinstance(message, notices.Piece):
            if call:
                call.pieces.append(message.data)
                too_many = len(call.pieces) * notices.PIECE_BYTES > notices.MAX_ANSWER_BYTES
                if too_many or len(message.data) > notices.PIECE_BYTES:
                    raise ValueError("an answer is too large")
        elif not self.ended:
            return call_back(call, message)
        return None

    def _note_block(self, place: str) -> None:
        self.blocked_since = time.monotonic()
        self.variables.copy().run(self._output.blocked, self._owner.status, place)

    def _listen_to_output(self) -> None:
        if not self.ended:
            self._loop.add_reader(self._child.output_descriptor, self._relay_output)

    def _relay_output(self) -> None:
        self._loop.remove_reader(self._child.output_descriptor)
        if self._read_output():
            self._loop.call_later(_SLICE_SECONDS, self._listen_to_output)

    def _read_output(self) -> bool:
        """Return whether more may come."""
        with suppress(BlockingIOError):
            if not (data := os.read(self._child.output_descriptor, 2**16)):
                return False
            self.variables.copy().run(self._output.written, data)
        return True


def _cause(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
