"""Writes a backup while the server goes on: a snapshot of the database, then the files."""

import io
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from agentserve import __version__
from agentserve.backup import BackupError, archive, layout, workspaces
from agentserve.backup.postgres import Postgres
from agentserve.config import get_config
from agentserve.harness.workspace.writes import flush
from agentserve.state import DATABASE_FILE


def save(target: Path) -> workspaces.ExternalWorkspaces:
    """`target` appears whole or not at all, and only its owner can read it."""
    root, url = get_config().state, get_config().database_url
    target = target.resolve()
    if not (root if url else root / DATABASE_FILE).exists():
        raise BackupError(f"There is no state root at {root}. Check --dir or --state-root.")
    if target.is_relative_to(root):
        raise BackupError(f"{target} is inside the state root. Save the backup elsewhere.")
    if target.exists() and not target.is_file():
        raise BackupError(f"{target} is not a file. Give the backup's own name.")
    if not target.parent.is_dir():
        raise BackupError(f"There is no folder {target.parent}. Create it first.")
    layout.refuse_incomplete_restore()
    manifest = archive.Manifest(
        format=archive.FORMAT,
        version=archive.VERSION,
        release=__version__,
        created_at=datetime.now(UTC),
        database="postgresql" if url else "sqlite",
    )
    with tempfile.TemporaryDirectory(prefix=".agentserve-backup-", dir=target.parent) as scratch:
        snapshot, draft = Path(scratch, "database"), Path(scratch, "archive")
        # The database comes first, so that every file that its log speaks of is already there.
        if url:
            Postgres(url.get_secret_value()).dump(snapshot)
        else:
            _snapshot(root / DATABASE_FILE, snapshot)
        draft.touch(0o600)
        with tarfile.open(draft, "w:gz", compresslevel=3) as tar, snapshot.open("rb") as database:
            described = manifest.model_dump_json(by_alias=True, indent=2).encode()
            _add_content(tar, _entry(archive.MANIFEST), io.BytesIO(described))
            _add_content(tar, _entry(archive.DATABASE), database)
            outside = workspaces.find_outside(root)
            files = _Files(tar, scratch, outside.own)
            for path in sorted(root.iterdir()):
                if layout.is_copied(path.name) and path.name != workspaces.LOCATIONS_FILE:
                    # A link at the top is the operator's own, as to a shared filesystem.
                    files.add(path.name, path.resolve())
            if outside.own:
                listed = _entry(f"{archive.FILES}/{workspaces.LOCATIONS_FILE}")
                _add_content(tar, listed, io.BytesIO(outside.locations()))
        flush(draft)
        draft.replace(target)
    flush(target.parent)
    return outside


def _snapshot(database: Path, copy: Path) -> None:
    try:
        with (
            closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True, timeout=30)) as live,
            closing(sqlite3.connect(copy)) as snapshot,
        ):
            # In one step it is one read transaction, which holds up no writer.
            live.backup(snapshot)
            [verdict] = snapshot.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise BackupError(f"Cannot copy the database {database}: {verdict}.")


@dataclass(frozen=True)
class _Files:
    tar: tarfile.TarFile
    scratch: str
    elsewhere: dict[str, Path]  # Folders to save in the place of these links.

    def add(self, name: str, path: Path, folder: int | None = None) -> None:
        """Add a file, a link or a tree. Tools may be changing it, so no link is ever followed."""
        if name in self.elsewhere:
            path, folder = self.elsewhere[name], None
        source = str(path) if folder is None else path.name
        with suppress(FileNotFoundError):
            found = os.stat(source, dir_fd=folder, follow_symlinks=False)
            entry = _entry(f"{archive.FILES}/{name}")
            entry.mode, entry.mtime = stat.S_IMODE(found.st_mode), int(found.st_mtime)
            if stat.S_ISLNK(found.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(source, dir_fd=folder)
                self.tar.addfile(entry)
            elif stat.S_ISDIR(found.st_mode):
                inside = _open(path, source, folder)
                try:
                    entry.type = tarfile.DIRTYPE
                    self.tar.addfile(entry)
                    for child in sorted(os.listdir(inside)):  # noqa: PTH208 (it is a descriptor)
                        self.add(f"{name}/{child}", path / child, inside)
                finally:
                    os.close(inside)
            elif stat.S_ISREG(found.st_mode):
                # tar states a size first, and the file may shrink while it is read.
                with (
                    open(_open(path, source, folder), "rb") as file,
                    tempfile.SpooledTemporaryFile(2**24, dir=self.scratch) as copy,
                ):
                    shutil.copyfileobj(file, copy)
                    _add_content(self.tar, entry, copy)


def _open(path: Path, source: str, folder: int | None) -> int:
    try:
        return os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError as error:
        error.filename = str(path)
        raise


def _entry(name: str) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.mode, entry.mtime = 0o600, int(time.time())
    return entry


def _add_content(tar: tarfile.TarFile, entry: tarfile.TarInfo, content: IO[bytes]) -> None:
    entry.size = content.seek(0, os.SEEK_END)
    content.seek(0)
    tar.addfile(entry, content)
