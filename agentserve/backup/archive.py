"""The archive: a gzipped tar of `manifest.json`, then `database`, then `files/`."""

import gzip
import json
import os
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from agentserve import __version__
from agentserve.backup import BackupError, layout

FORMAT = "agentserve-backup"
VERSION = 1
MANIFEST, DATABASE, FILES = "manifest.json", "database", "files"

_MANIFEST_BYTES = 2**16


class Manifest(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    format: str
    version: int
    release: str
    created_at: AwareDatetime
    database: Literal["sqlite", "postgresql"]


def check(path: Path) -> Manifest:
    """Read the whole archive and write nothing. Return its manifest if it can be restored."""
    with _opened(path) as (manifest, tar):
        for _ in _members(path, tar):
            pass
    return manifest


def unpack(path: Path, folder: Path) -> None:
    # tarfile's own filters refuse a link that points outside, and a workspace may well have one.
    folders = []
    with _opened(path) as (_, tar):
        for member in _members(path, tar):
            target = folder / member.name
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                target.symlink_to(member.linkname)
            elif member.isdir():
                target.mkdir()
                folders.append((target, member))
            elif content := tar.extractfile(member):
                with target.open("xb") as file:
                    shutil.copyfileobj(content, file)
                _set_attributes(target, member, 0o600)
    for target, member in folders:
        _set_attributes(target, member, 0o700)


def _set_attributes(target: Path, member: tarfile.TarInfo, at_least: int) -> None:
    target.chmod(member.mode & 0o777 | at_least)
    os.utime(target, (member.mtime, member.mtime))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Manifest, tarfile.TarFile]]:
    manifest = None
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            manifest = _read_manifest(path, tar)
            yield manifest, tar
            # The checksum is at the very end, past what tar reads.
            while stream.read(2**20):
                pass
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        if manifest is None and not isinstance(error, EOFError):
            raise _foreign(path) from None
        raise BackupError(f"{path} is cut short or damaged ({error}). Use another copy.") from None


def _read_manifest(path: Path, tar: tarfile.TarFile) -> Manifest:
    first = tar.next()
    content = first and first.name == MANIFEST and first.isfile() and tar.extractfile(first)
    if not content:
        raise _foreign(path)
    try:
        fields = json.loads(content.read(_MANIFEST_BYTES))
        if fields["format"] != FORMAT:
            raise _foreign(path)
        if fields["version"] > VERSION:
            raise BackupError(
                f"{path} has format version {fields['version']}, and this release reads "
                f"up to {VERSION}. Upgrade agentserve."
            )
        manifest = Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _foreign(path) from None
    if _numbers(manifest.release) > _numbers(__version__):
        raise BackupError(
            f"{path} was made by agentserve {manifest.release}, whose database {__version__} "
            "may misread. Upgrade agentserve."
        )
    return manifest


def _members(path: Path, tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield what follows the manifest. Each lies in a folder that came before it, not in a link."""
    folders, seen = {FILES}, set()
    while member := tar.next():
        name = member.name
        parent, _, last = name.rpartition("/")
        if name == DATABASE:
            fits = member.isfile()
        elif parent == FILES:
            fits = layout.is_copied(last) and (member.isfile() or member.isdir())
        else:
            fits = parent in folders and (member.isfile() or member.isdir() or member.issym())
        if not fits or name in seen or last == ".." or str(PurePosixPath(name)) != name:
            raise BackupError(f"{path} is refused: the entry {name!r} has no place in a backup.")
        seen.add(name)
        if member.isdir():
            folders.add(name)
        yield member
    if DATABASE not in seen:
        raise BackupError(f"{path} is cut short or damaged (no database). Use another copy.")


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", release)[:3]]


def _foreign(path: Path) -> BackupError:
    return BackupError(f"{path} is not a backup. Give a file that `agentserve backup` wrote.")
