"""A generation's files: packed in Django's default storage, and unpacked where they run."""

import fcntl
import shutil
import tarfile
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from django.core.files import File
from django.core.files.storage import default_storage, storages
from django.db.models import Q

from agentserve import node_health
from agentserve.config import StartError, get_config
from agentserve.deployments.models import Generation
from agentserve.text.error_hints import summarise
from agentserve.web.errors import Refusal

UNREADABLE = (OSError, EOFError, tarfile.TarError, zlib.error)


class StorageError(OSError):
    pass


def check_storage() -> None:
    """A misspelt storage must stop the server, and not only its first deployment."""
    try:
        storages["default"]
    except Exception as error:
        raise StartError(
            f"AGENTSERVE_ARCHIVE_STORAGE cannot be used: {summarise(error)}. "
            "Check its BACKEND and OPTIONS, and install the backend's package."
        ) from None


def store(folder: Path) -> str:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as archive:
            archive.add(folder, ".")
        return save(file, "tar.gz")


def save(file: IO[bytes], suffix: str) -> str:
    if fault := node_health.lacks_state_root():
        raise Refusal("unavailable", fault)
    try:
        with _storage():
            return default_storage.save(f"{uuid.uuid4().hex}.{suffix}", File(file))
    except StorageError as error:
        raise Refusal("unavailable", str(error)) from None


@contextmanager
def _storage() -> Iterator[None]:
    """A storage of another package raises errors of its own."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        cause, advice = summarise(error).rstrip("."), "Check AGENTSERVE_ARCHIVE_STORAGE."
        raise StorageError(f"The archives' storage failed: {cause}. {advice}") from error


def remove_if_unused(name: str) -> None:
    """Generations share archives: an upload that is built again, and unchanged packages."""
    users = Q(upload=name) | Q(source_archive=name) | Q(packages_archive=name)
    if name and not Generation.objects.filter(users).exists():
        default_storage.delete(name)


def remove(generation: Generation) -> None:
    names = generation.upload, generation.source_archive, generation.packages_archive
    for name in filter(None, names):
        default_storage.delete(name)


@contextmanager
def kept(*names: str) -> Iterator[None]:
    """Keep every node from removing these archives' unpacked files, for the length of a block."""
    with ExitStack() as locks:
        for name in filter(None, names):
            fcntl.flock(locks.enter_context(_lock_file(_folder(name))), fcntl.LOCK_SH)
        yield


def remove_unpacked() -> None:
    """Remove the unpacked files of deleted generations, unless they are `kept`."""
    # In this order: an archive is unpacked only after its generation has named it.
    found = {path.with_suffix("") for path in _unpacked_root().glob("*")}
    # A draft's name starts with an underscore.
    if not (found := {folder for folder in found if not folder.name.startswith("_")}):
        return
    rows = Generation.objects.values_list("source_archive", "packages_archive")
    for folder in found - {_folder(name) for row in rows for name in row}:
        with suppress(OSError), _lock_file(folder) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
            Path(lock.name).unlink()


def _lock_file(folder: Path) -> IO[bytes]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    return folder.with_suffix(".lock").open("a+b")


def _unpacked_root() -> Path:
    return get_config().state / "cache" / "generations"


def _folder(name: str) -> Path:
    return _unpacked_root() / name.partition(".")[0]


def unpacked(name: str) -> Path:
    folder = _folder(name)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="_", dir=folder.parent) as draft:
            packed = Path(draft, "packed")
            with _storage(), default_storage.open(name) as stored, packed.open("wb") as copy:
                shutil.copyfileobj(stored, copy)
            with tarfile.open(packed) as archive:
                _extract(archive, Path(draft, "files"))
            with suppress(OSError):  # Another process was quicker.
                Path(draft, "files").rename(folder)
    return folder


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    """Debian 12's Python 3.11.2 has no filters. A build packed and checked these files itself."""
    archive.extraction_filter = getattr(tarfile, "data_filter", None)
    archive.extractall(folder)
