"""Files cross the socket in pieces, so that a large one holds up neither end's loop.

The server keeps the bytes in a numbered slot of the call, and a message names the slot.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from agentserve.host.notices import MAX_ANSWER_BYTES
from agentserve.host.wire import Message
from agentserve.sdk.channels.route_input import Blob
from agentserve.sdk.files import File

_PIECE_BYTES = 2**19
_numbers = itertools.count(1)

Ask = Callable[[Message[Any]], Awaitable[Any]]


@dataclass
class FileInSlot:
    slot: int
    name: str
    media_type: str
    size: int
    private: bool

    @classmethod
    def of(cls, file: File, slot: int) -> "FileInSlot":
        return cls(slot, file.name, file.media_type, file.size, file.private)

    def with_data(self, data: bytes | bytearray) -> File:
        return File(data, self.name, self.media_type, private=self.private)


@dataclass
class PutPiece(Message[None]):
    slot: int
    data: Blob


@dataclass
class TakePiece(Message[Blob]):
    slot: int
    start: int


class Slots:
    """The server's end, for one call. Its own slots have negative numbers."""

    def __init__(self) -> None:
        self._arriving: dict[int, bytearray] = {}
        self._leaving: dict[int, bytes] = {}
        self._held_bytes = 0

    def put(self, piece: PutPiece) -> None:
        if self._held_bytes + len(piece.data) > MAX_ANSWER_BYTES:
            raise ValueError(f"The limit is {MAX_ANSWER_BYTES:,} bytes of files.")
        self._held_bytes += len(piece.data)
        self._arriving.setdefault(piece.slot, bytearray()).extend(piece.data)

    async def received(self, sent: Iterable[FileInSlot]) -> list[File]:
        found = [(each, self._arriving.pop(each.slot, bytearray())) for each in sent]
        self._held_bytes -= sum(len(data) for _, data in found)
        return [await asyncio.to_thread(each.with_data, data) for each, data in found]

    def offer(self, file: File) -> FileInSlot:
        slot = -next(_numbers)
        if file.data:
            self._leaving[slot] = file.data
        return FileInSlot.of(file, slot)

    def take(self, piece: TakePiece) -> bytes:
        data, end = self._leaving[piece.slot], piece.start + _PIECE_BYTES
        if end >= len(data):
            del self._leaving[piece.slot]
        return data[piece.start : end]


async def send_files(ask: Ask, files: Iterable[File]) -> list[FileInSlot]:
    sent = []
    for file in files:
        if file.size > MAX_ANSWER_BYTES:
            limit = f"the limit is {MAX_ANSWER_BYTES:,}"
            raise ValueError(f"{file.name} has {file.size:,} bytes, and {limit}.")
        sent.append(FileInSlot.of(file, next(_numbers)))
        for start in range(0, file.size, _PIECE_BYTES):
            await ask(PutPiece(sent[-1].slot, file.data[start : start + _PIECE_BYTES]))
    return sent


async def fetch_file(ask: Ask, offered: FileInSlot) -> File:
    starts = range(0, offered.size, _PIECE_BYTES)
    return offered.with_data(b"".join([await ask(TakePiece(offered.slot, at)) for at in starts]))
