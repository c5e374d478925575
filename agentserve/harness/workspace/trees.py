"""Copies and erases whole workspaces, whatever a command has left in them."""

import os
import shutil
import stat
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentserve.harness.workspace.safe_open import open_folder, open_inside


def copy_tree(source: Path, target: Path, skip: Callable[[Path], bool] = lambda _: False) -> None:
    """Add to one real folder what it lacks of another. Links stay links, and pipes are left out."""
    pending = [Path()]
    while pending:
        inside = pending.pop()
        # A command may have removed, replaced or locked a folder on either side.
        lost = (FileNotFoundError, NotADirectoryError, PermissionError) if inside.parts else ()
        with (
            suppress(*lost),
            open_folder(source / inside) as old,
            open_folder(target / inside, create=True) as new,
            os.scandir(old) as entries,
        ):
            for entry in entries:
                if skip(source / inside / entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(inside / entry.name)
                else:
                    with suppress(FileExistsError, FileNotFoundError):
                        _copy(entry, old, new)


def _copy(entry: os.DirEntry[str], old: int, new: int) -> None:
    if entry.is_symlink():
        os.symlink(os.readlink(entry.name, dir_fd=old), entry.name, dir_fd=new)
    elif entry.is_file(follow_symlinks=False):
        with open_inside(old, entry.name) as file, open_inside(new, entry.name, "xb") as copy:
            shutil.copyfileobj(file, copy)
            os.fchmod(copy.fileno(), os.fstat(file.fileno()).st_mode & 0o777 | stat.S_IWUSR)


def remove_tree(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not folder.is_symlink():  # noqa: PTH112 (it must not raise)
        # Builds leave read-only folders, and rmtree cannot reach very deep ones.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], capture_output=True, check=False)
