"""Calls in both directions over a socket, as JSON. Each end checks the types of what it gets.

A frame is its length in four bytes, and then `[kind, id, within, name, payload]`. `within` is the
id of the other end's call on whose behalf a message is sent.
"""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar, get_args

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from agentserve.host.errors import Failure
from agentserve.text.json_size import JsonTooLarge, check_value_count
from agentserve.text.sanitize import clean

R = TypeVar("R")

MAX_FRAME_BYTES = 256 * 2**20
# Parsing more would stall the server's loop. A larger answer goes in pieces.
_MAX_VALUES = 1_000_000
_LENGTH_BYTES = 4


@dataclass
class Message(Generic[R]):
    """A call that is answered with an `R`, or a notice that is not answered."""


class Wire:
    """One end. `write` sends whole frames, and `feed` is given the bytes that arrive.

    `serve` is given each message of an `accepted` type, with its id and `within`. For a call it
    returns the task whose result is the answer.
    """

    def __init__(
        self,
        write: Callable[[bytes], object],
        accepted: Iterable[type[Message[Any]]],
        serve: Callable[[Any, int, int], "asyncio.Future[Any] | None"],
        describe: Callable[[BaseException], Failure] = Failure.of,
        rebuild: Callable[[Failure], BaseException] = Failure.exception,
        *,
        is_host: bool = False,
    ) -> None:
        self._is_host = is_host
        self.cancelled: set[int] = set()
        """The calls being served that the other end has given up."""
        self._write, self._serve, self._describe, self._rebuild = write, serve, describe, rebuild
        self._accepted = {kind.__name__: kind for kind in accepted}
        self._ids = itertools.count(1)
        self._received = bytearray()
        self._sent: dict[int, tuple[type, asyncio.Future[Any]]] = {}
        self._served: dict[int, asyncio.Future[Any]] = {}

    def call(self, message: Message[R], within: int = 0) -> tuple[int, "asyncio.Future[R]"]:
        """Return the call's id, and the future of its answer."""
        id, answer = next(self._ids), asyncio.get_running_loop().create_future()
        self._send("call", id, within, type(message).__name__, message)
        self._sent[id] = type(message), answer
        return id, answer

    def notify(self, message: Message[None], within: int = 0) -> None:
        self._send("notice", 0, within, type(message).__name__, message)

    def cancel(self, id: int) -> None:
        """The other end still answers, once the call has really ended."""
        self._send("cancel", id, 0, "", None)

    def feed(self, data: bytes, until: float = float("inf")) -> bool:
        """Return True if it stopped at the monotonic time `until`, and must be fed again.

        Raises ValueError or TypeError if the other end breaks the protocol.
        """
        received = self._received
        received += data
        while len(received) >= _LENGTH_BYTES:
            size = int.from_bytes(received[:_LENGTH_BYTES])
            if size > MAX_FRAME_BYTES:
                raise ValueError(f"a frame has {size:,} bytes")
            if len(received) < (end := _LENGTH_BYTES + size):
                break
            frame = bytes(received[_LENGTH_BYTES:end])
            del received[:end]
            if not self._is_host:
                _check_values(frame)
            self._take(*json.loads(frame))
            if time.monotonic() > until:
                return True
        return False

    def close(self, error: Exception) -> None:
        """Fail the calls that have no answer. Those being served run to their end."""
        while self._sent:
            answer = self._sent.popitem()[1][1]
            if not answer.done():
                answer.set_exception(error)

    def _take(self, kind: str, id: int, within: int, name: str, payload: Any) -> None:
        if kind in ("result", "error"):
            self._settle(kind, id, payload)
        elif kind == "cancel":
            if task := self._served.get(id):
                self.cancelled.add(id)
                task.cancel()
        elif name not in self._accepted:
            raise ValueError(f"there is no message {name[:100]!r}")
        else:
            self._start(id, within, self._accepted[name], payload)

    def _start(self, id: int, within: int, kind: type, payload: Any) -> None:
        try:
            task = self._serve(_adapter(kind).validate_python(payload), id, within)
        except Exception as error:
            if not id:
                raise
            return self._send("error", id, 0, "", self._describe(error))
        if task and id:
            self._served[id] = task
            task.add_done_callback(lambda _: self._answer(id))

    def _answer(self, id: int) -> None:
        self.cancelled.discard(id)
        try:
            self._send("result", id, 0, "", self._served.pop(id).result())
        except BaseException as error:
            self._send("error", id, 0, "", self._describe(error))

    def _settle(self, kind: str, id: int, payload: Any) -> None:
        if id not in self._sent:
            return
        shape = Failure if kind == "error" else _answer_type(self._sent[id][0])
        value = _adapter(shape).validate_python(payload)
        answer = self._sent.pop(id)[1]
        if answer.done():
            return
        if kind == "error":
            answer.set_exception(self._rebuild(value))
        else:
            answer.set_result(value)

    def _send(self, *frame: Any) -> None:
        try:
            body = to_json(frame, bytes_mode="base64")
        except PydanticSerializationError:  # Half a surrogate pair, which nothing could store.
            body = to_json(clean(to_jsonable_python(frame, bytes_mode="base64")))
        if len(body) > MAX_FRAME_BYTES:
            raise ValueError(f"It is {len(body):,} bytes, and the limit is {MAX_FRAME_BYTES:,}.")
        if self._is_host:
            _check_values(body)
        self._write(len(body).to_bytes(_LENGTH_BYTES) + body)


def prepare(accepted: Iterable[type]) -> None:
    """Build now what would check each of these messages at its first arrival."""
    for kind in accepted:
        _adapter(kind)


def _check_values(frame: bytes) -> None:
    try:
        check_value_count(frame, _MAX_VALUES)
    except JsonTooLarge as error:
        raise ValueError(str(error)) from None


@cache
def _answer_type(kind: Any) -> Any:
    return get_args(kind.__orig_bases__[0])[0]


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
