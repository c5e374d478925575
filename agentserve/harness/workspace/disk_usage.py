"""Measures how much disk space a running command has added to its workspace."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentserve.harness.workspace.safe_open import open_folder
from agentserve.harness.workspace.visibility import VisibleFiles

# An empty file has no blocks, yet a volume can run out of files.
_LEAST_ENTRY_BYTES = 4096
# While the volume has not grown much, at most this share of the time goes to walks.
_WALK_SHARE = 0.1


@dataclass
class _Walk:
    volume_bytes: int
    """What the whole volume held when the walk began."""
    bytes: int = 0
    longest_file: int = 0
    unreadable_folders: int = 0


class WorkspaceGrowth:
    """Make it before the command starts. All of it reads the disk, so it belongs in a thread."""

    def __init__(self, view: VisibleFiles, limit_mb: int) -> None:
        self._view, self._limit = view, limit_mb * 2**20
        self._device = view.root.stat().st_dev
        self._next_walk = 0.0
        self._first = self._last = self._walk()
        # A little over, so that the file at which the kernel stops is found to pass the limit.
        self.longest_file_allowed = self._first.longest_file + self._limit + 2**16

    def is_over_limit(self, pids: Iterable[int] = (), *, final: bool = False) -> bool:
        """`pids` are the command's processes, which may hold deleted files open."""
        # The session may have been deleted, or the server may have no descriptor to spare.
        with suppress(OSError):
            room = self._limit - self._deleted_bytes(pids)
            at_most = self._added() + self._volume_bytes() - self._last.volume_bytes
            if final or at_most > room or time.monotonic() >= self._next_walk:
                self._last = self._walk()
                return self._added() > room
        return False

    def _added(self) -> int:
        first, last = self._first, self._last
        if last.unreadable_folders > first.unreadable_folders:
            # The command has locked a folder, and only the volume shows what went into it.
            return max(last.bytes - first.bytes, last.volume_bytes - first.volume_bytes)
        return last.bytes - first.bytes

    def _volume_bytes(self) -> int:
        volume = os.statvfs(self._view.root)
        blocks, files = volume.f_blocks - volume.f_bfree, volume.f_files - volume.f_ffree
        return blocks * volume.f_frsize + files * _LEAST_ENTRY_BYTES

    def _walk(self) -> _Walk:
        began, walk = time.monotonic(), _Walk(self._volume_bytes())
        # A file with two names, or in a folder that is moved meanwhile, counts once.
        seen: set[tuple[int, int]] = set()
        pending = [self._view.root]
        while pending:
            folder = pending.pop()
            try:
                for entry, status in _entries(folder):
                    if (status.st_dev, status.st_ino) in seen:
                        continue
                    seen.add((status.st_dev, status.st_ino))
                    walk.bytes += _size(status)
                    if not entry.is_dir(follow_symlinks=False):
                        walk.longest_file = max(walk.longest_file, status.st_size)
                    elif (path := folder / entry.name) not in self._view.hidden:
                        pending.append(path)
            except PermissionError:
                walk.unreadable_folders += 1
            except (FileNotFoundError, NotADirectoryError):
                continue
        self._next_walk = began + (time.monotonic() - began) / _WALK_SHARE
        return walk

    def _deleted_bytes(self, pids: Iterable[int]) -> int:
        sizes = {}
        for pid in pids:
            with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
                for descriptor in descriptors:
                    with suppress(OSError):
                        status = descriptor.stat()
                        if not status.st_nlink and status.st_dev == self._device:
                            sizes[status.st_ino] = _size(status)
        return sum(sizes.values())


def _entries(folder: Path) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    with open_folder(folder) as descriptor, os.scandir(descriptor) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                yield entry, entry.stat(follow_symlinks=False)


def _size(status: os.stat_result) -> int:
    return max(status.st_blocks * 512, _LEAST_ENTRY_BYTES)
