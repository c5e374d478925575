"""Writes and reads files through Django's storage API. All of it blocks, so keep it off the loop.

Each file has a folder, which holds its original and whatever was derived from that.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, cast

from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, Storage, storages

from agentserve import node_health
from agentserve.catalog import catalog
from agentserve.sdk.events import FileRef
from agentserve.sdk.files import File
from agentserve.sdk.principals import stands_for_visitor
from agentserve.web.errors import Refusal
from sessions.ids import new_id
from sessions.models import StoredFile

_ORIGINAL = "original"
# How long a new file may wait for the event that names it.
_TIME_TO_BE_LOGGED = timedelta(hours=1)


class FileGone(Refusal):
    def __init__(self) -> None:
        super().__init__("not_found", "The file is no longer in the server's storage.")


def store(agent: str, file: File, sender: str = "") -> FileRef:
    """Store a file. It stays for as long as an event of some session has the reference."""
    row = register(agent, file, sender)
    write(row.id, file.data)
    return reference(agent, row)


def register(agent: str, file: File, sender: str = "", file_id: str = "") -> StoredFile:
    return StoredFile.objects.create(
        id=file_id or new_id("file"),
        agent=agent,
        name=file.name,
        media_type=file.media_type,
        size=file.size,
        sender=sender,
        by_visitor=stands_for_visitor(sender),
        check_at=datetime.now(UTC) + _TIME_TO_BE_LOGGED,
    )


def write(file_id: str, data: bytes) -> None:
    """The bytes are on the disk before an event names them, so a power cut loses neither."""
    storage = _storage()
    name = storage.save(_name(file_id), ContentFile(data))
    if isinstance(storage, FileSystemStorage):
        path = Path(storage.path(name))
        for each in (path, *path.parents[:3]):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def url_of(agent: str, file_id: str) -> str:
    """It names no session, so it also works in a fork whose source has been erased."""
    return f"{catalog.prefix(agent)}/v1/files/{file_id}"


def reference(agent: str, row: StoredFile) -> FileRef:
    url = url_of(agent, row.id)
    return FileRef(id=row.id, name=row.name, media_type=row.media_type, size=row.size, url=url)


def open_file(file_id: str) -> IO[bytes]:
    """Open the original, or raise `FileGone`. It checks no right."""
    try:
        return cast("IO[bytes]", _storage().open(_name(file_id)))
    except FileNotFoundError:
        raise FileGone from None


def load(ref: FileRef) -> File:
    with open_file(ref.id) as opened:
        return File(opened.read(), ref.name, ref.media_type)


@contextmanager
def local_path(file_id: str) -> Iterator[Path]:
    """The original as a path for a child process to read. It must not be changed."""
    storage = _storage()
    with open_file(file_id) as opened:
        if isinstance(storage, FileSystemStorage):
            yield Path(storage.path(_name(file_id)))
            return
        with tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(opened, copy)
            copy.flush()
            yield Path(copy.name)


def read_derived(file_id: str, key: str) -> bytes | None:
    """Return what `save_derived` kept. One that a crash cut short counts as missing."""
    try:
        with _storage().open(_name(file_id, key)) as opened:
            size, data = int.from_bytes(opened.read(8)), opened.read()
    except FileNotFoundError:
        return None
    return bytes(data) if len(data) == size - 1 else None


def save_derived(file_id: str, key: str, data: bytes) -> None:
    """Keep something that was made from a file, such as its text. It is removed with the file."""
    storage, name = _storage(), _name(file_id, key)
    storage.delete(name)
    storage.save(name, ContentFile((len(data) + 1).to_bytes(8) + data))
    if not StoredFile.objects.filter(id=file_id).exists():  # It was erased meanwhile.
        remove_bytes(file_id)


def remove_bytes(file_id: str) -> None:
    storage, folder = _storage(), folder_of(file_id)
    with suppress(FileNotFoundError):
        for name in storage.listdir(folder)[1]:
            storage.delete(f"{folder}/{name}")
        storage.delete(folder)


def free_bytes() -> int | None:
    """The room that is left, if the files are on a disk of ours."""
    storage = _storage()
    if not isinstance(storage, FileSystemStorage):
        return None
    root = Path(storage.location)
    return shutil.disk_usage(next(each for each in (root, *root.parents) if each.exists())).free


def folder_of(file_id: str) -> str:
    return f"{file_id[-2:]}/{file_id}"


def _name(file_id: str, key: str = _ORIGINAL) -> str:
    return f"{folder_of(file_id)}/{key}"


def _storage() -> Storage:
    storage = storages["files"]
    # A file that only this node has would be missing from a turn on another.
    if isinstance(storage, FileSystemStorage) and (fault := node_health.lacks_state_root()):
        raise Refusal("workspace_unavailable", fault)
    return storage
