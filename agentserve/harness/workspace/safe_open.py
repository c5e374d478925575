"""Opens a real path without following any symbolic link.

A running command can put a link in a folder's place between the check of a path and its use.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_folder(path: Path, *, create: bool = False) -> Iterator[int]:
    """A descriptor of the folder. `create` makes what is missing of it."""
    plain = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    # A folder on the way may be one that can be entered and not listed.
    traverse_flags = plain | getattr(os, "O_PATH", 0)
    folder = os.open(path.anchor, traverse_flags)
    try:
        for name in path.parts[1:]:
            try:
                inner = os.open(name, traverse_flags, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                inner = os.open(name, traverse_flags, dir_fd=folder)
            folder, outer = inner, folder
            os.close(outer)
        folder, outer = os.open(".", plain, dir_fd=folder), folder
        os.close(outer)
        yield folder
    finally:
        os.close(folder)


def open_inside(folder: int, name: str, mode: str = "rb") -> BinaryIO:
    """Open an entry of a folder. A pipe does not make it wait."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)

    return open(name, mode, opener=opener)  # type: ignore[return-value]


def open_file(path: Path) -> BinaryIO:
    with open_folder(path.parent) as folder:
        return open_inside(folder, path.name)
