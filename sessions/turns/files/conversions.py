"""Converts a stored file to a picture or a text once, and keeps the result beside it."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from agentserve import node_health
from agentserve.documents.encoding import decode, encode
from agentserve.documents.reader import read_file
from agentserve.documents.types import Document, Picture, Unreadable
from sessions.attachments import storage

_KEY = "reading"
# Each has a child process, so this also bounds the memory that reading takes.
_readers = ThreadPoolExecutor(3, "agentserve-reader")


async def converted(file_id: str, name: str, media_type: str) -> Picture | Document:
    """Raises `Unreadable`, or `FileGone`."""
    encoded = await asyncio.to_thread(storage.read_derived, file_id, _KEY)
    if encoded is None:
        loop = asyncio.get_running_loop()
        encoded = await loop.run_in_executor(_readers, _convert, file_id, name, media_type)
    return await asyncio.to_thread(decode, encoded, name)


def original(file_id: str) -> bytes:
    with storage.open_file(file_id) as opened:
        return opened.read()


def digest(file_id: str) -> str:
    with storage.open_file(file_id) as opened:
        hashed = hashlib.sha256()
        while piece := opened.read(2**20):
            hashed.update(piece)
    return hashed.hexdigest()[:16]


def _convert(file_id: str, name: str, media_type: str) -> bytes:
    """It runs to its end though the turn is stopped, so the next turn finds the work done."""
    with storage.local_path(file_id) as path:
        try:
            encoded = encode(read_file(path, name, media_type))
        except Unreadable as error:
            encoded = encode(error)
    # A shutdown may have ended the reader, and that is no fault of the file.
    if not node_health.stopping.is_set():
        try:
            storage.save_derived(file_id, _KEY, encoded)
        finally:
            connection.close()
    return encoded
