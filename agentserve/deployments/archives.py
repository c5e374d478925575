"""A generation's files: packed in Django's default storage, and unpacked where they run."""

import shutil
import tarfile
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    for name in filter(None, (generation.upload, generation.source_archive)):
        default_storage.delete(name)
        shutil.rmtree(_folder(name), ignore_errors=True)
    # The unpacked packages stay, because another agent may have imported them from there.
    if generation.packages_archive:
        default_storage.delete(generation.packages_archive)


def _folder(name: str) -> Path:
    return get_config().state / "cache" / "generations" / name.partition(".")[0]


def unpacked(name: str) -> Path:
    folder = _folder(name)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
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
