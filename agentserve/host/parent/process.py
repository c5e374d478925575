"""One running host process, and the calls that it has."""

import asyncio
import contextvars
import itertools
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from agentserve import logs
from agentserve.host import callbacks
from agentserve.host.errors import Failure, HostDied
from agentserve.host.parent.callback_handlers import HANDLERS, CallScope
from agentserve.host.parent.launch import HostSpec, launch
from agentserve.host.wire import Message, Wire
from agentserve.sdk.context import Context

R = TypeVar("R")

logger = logging.getLogger("agentserve.hosts")

# How many of the server's own exceptions are kept, in case the agent's code passes one on.
_KEPT_ERRORS = 64


@dataclass
class _OpenCall:
    scope: CallScope | None
    lasting: bool
    variables: contextvars.Context = field(default_factory=contextvars.copy_context)


class HostProcess(asyncio.Protocol):
    """Everything here runs on one event loop. `on_end` is told why the process has ended."""

    def __init__(
        self, slug: str, spec: HostSpec, on_end: Callable[["HostProcess", str], None]
    ) -> None:
        self._on_end, self._loop = on_end, asyncio.get_running_loop()
        self._calls: dict[int, _OpenCall] = {}
        self._errors: dict[int, BaseException] = {}
        self._error_numbers = itertools.count(1)
        self._transport: asyncio.WriteTransport | None = None
        self._variables = contextvars.Context()
        self._variables.run(logs.bind, agent=slug)
        self.ended: str | None = None
        self._retired = False
        accepted = [callbacks.Logged, callbacks.Printed, *HANDLERS]
        self._wire = Wire(self._write, accepted, self._serve, self._describe, self._rebuild)
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._child = launch(spec, theirs)
            except BaseException:
                self._socket.close()
                raise
        self.pid = self._child.pid
        self._loop.add_reader(self._child.output_descriptor, self._relay_output)

    async def connect(self) -> None:
        await self._loop.create_unix_connection(lambda: self, sock=self._socket)

    @property
    def is_busy(self) -> bool:
        return any(not call.lasting for call in self._calls.values())

    def call(
        self, message: Message[R], ctx: Context | None = None, *, lasting: bool = False
    ) -> tuple[int, "asyncio.Future[R]"]:
        """Callbacks reach `ctx` until `finish`. A `lasting` call does not keep a retired host."""
        if self.ended:
            raise HostDied(self.ended)
        id, answer = self._wire.call(message)
        self._calls[id] = _OpenCall(CallScope(ctx) if ctx else None, lasting)
        return id, answer

    async def ask(self, message: Message[R]) -> R:
        id, answer = self.call(message)
        try:
            return await answer
        finally:
            self.finish(id)

    def cancel(self, id: int) -> None:
        self._wire.cancel(id)

    def finish(self, id: int) -> None:
        self._calls.pop(id, None)
        if self._retired:
            self.retire()

    def retire(self) -> None:
        """End the process as soon as it has no call that anyone waits for."""
        self._retired = True
        if not self.is_busy:
            self.kill("The agent's process was stopped.")

    def kill(self, why: str) -> None:
        if self.ended:
            return
        self.ended = why
        self._child.kill()
        self._loop.remove_reader(self._child.output_descriptor)
        self._relay_output()
        self._child.__exit__()
        (self._transport or self._socket).close()
        self._calls.clear()
        self._errors.clear()
        self._wire.close(HostDied(why))
        self._on_end(self, why)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._wire.feed(data)
        except (ValueError, TypeError, RecursionError) as error:
            self._variables.run(logger.error, "The host sent what cannot be read: %s", error)
            self.kill("The agent's process sent what the server cannot read, and was stopped.")

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended:
            self.kill(f"The agent's process {_cause(self._child.wait(0.1))}.")

    def _write(self, frame: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(frame)

    def _serve(self, message: Any, id: int, within: int) -> asyncio.Task[Any] | None:
        call = self._calls.get(within)
        variables = call.variables if call else self._variables
        if isinstance(message, callbacks.Logged | callbacks.Printed):
            variables.copy().run(_log, message)
            return None
        if not (call and call.scope):
            raise RuntimeError(
                "This ctx belongs to a call that has ended. Use ctx.defer for work that follows it."
            )
        work = HANDLERS[type(message)](call.scope, message)
        return self._loop.create_task(work, context=variables.copy())

    def _describe(self, error: BaseException) -> Failure:
        failure = Failure.of(error, with_traceback=False)
        if isinstance(error, Exception):
            failure.origin = next(self._error_numbers)
            self._errors[failure.origin] = error
            self._errors.pop(failure.origin - _KEPT_ERRORS, None)
        return failure

    def _rebuild(self, failure: Failure) -> BaseException:
        return self._errors.pop(failure.origin, None) or failure.exception()

    def _relay_output(self) -> None:
        """What a library or a child process writes past `sys.stdout`, and a crash's traceback."""
        descriptor = self._child.output_descriptor
        os.set_blocking(descriptor, False)
        with suppress(BlockingIOError):
            if data := os.read(descriptor, 2**16):
                self._variables.copy().run(sys.stderr.write, data.decode(errors="replace"))
            else:
                self._loop.remove_reader(descriptor)


def _log(said: callbacks.Logged | callbacks.Printed) -> None:
    if isinstance(said, callbacks.Printed):
        stream = getattr(sys, said.stream)
        stream.write(said.text)
        stream.flush()
        return
    own = {"name": said.logger, "levelno": said.level, "msg": said.message, "args": ()}
    own |= {"levelname": logging.getLevelName(said.level), "exc_text": said.traceback or None}
    record = logging.makeLogRecord(own)
    vars(record).update(said.extra | vars(record))
    logging.getLogger().handle(record)


def _cause(status: int | None) -> str:
    if status is None:
        return "closed its connection"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
