"""A checkout on disk: how it gets into the workspace, and what it remembers in its `.git`.

Commands can put a link anywhere in a workspace, so nothing here follows one.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from agentserve.harness.calls.results import OUTPUT_FOLDER
from agentserve.harness.workspace.safe_open import open_file, open_folder
from agentserve.harness.workspace.trees import copy_tree, remove_tree
from agentserve.harness.workspace.writes import replace_file

_MARK = ".git/agentserve.json"
_MOST_MARK_BYTES = 2**22


class CheckoutState(BaseModel):
    """It travels with the files, into forks and backups. The model can write it too."""

    commit: Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
    """What the edits are measured against."""
    ignored: list[str]


def read_state(folder: Path) -> CheckoutState | None:
    with suppress(OSError, ValueError), open_file(folder / _MARK) as file:
        return CheckoutState.model_validate_json(file.read(_MOST_MARK_BYTES) or b"")
    return None


def ignore_patterns(folder: Path) -> list[str]:
    """Patterns for what the server and the caller put in a folder: no push is to add those."""
    names = (re.sub(r"([\\*?\[ ])", r"\\\1", str(path)) for path in _files(folder, Path()))
    return [f"/{OUTPUT_FOLDER}/", *(f"/{name}" for name in names if name.isprintable())]


def set_head(folder: Path, staged: Path, branch: str, mark: CheckoutState) -> None:
    """Bring a checkout's `.git` to a commit, whose objects and index are in `staged`."""
    copy_tree(staged / "objects", folder / ".git/objects")
    files = {
        ".git/index": (staged / "index").read_bytes(),
        f".git/refs/heads/{branch}": f"{mark.commit}\n".encode(),
        ".git/HEAD": f"ref: refs/heads/{branch}\n".encode(),
    }
    for name, content in files.items():
        replace_file(folder / name, content)


def write_state(folder: Path, mark: CheckoutState) -> None:
    replace_file(folder / _MARK, mark.model_dump_json().encode())


def move_in(ready: Path, folder: Path) -> None:
    """Files that are there already stay. `.git` comes last, so a crash leaves no half checkout."""
    with open_folder(ready) as source, open_folder(folder, create=True) as target:
        _merge(source, target, but=".git")
        remove_tree(folder / ".git")
        with suppress(FileNotFoundError):
            os.unlink(".git", dir_fd=target)
        os.rename(".git", ".git", src_dir_fd=source, dst_dir_fd=target)


def _merge(source: int, target: int, but: str = "") -> None:
    with os.scandir(source) as entries:
        names = [entry.name for entry in entries if entry.name != but]
    for name in names:
        try:
            there = os.lstat(name, dir_fd=target)
        except FileNotFoundError:
            os.rename(name, name, src_dir_fd=source, dst_dir_fd=target)
            continue
        if stat.S_ISDIR(there.st_mode) and stat.S_ISDIR(os.lstat(name, dir_fd=source).st_mode):
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            inner = [os.open(name, flags, dir_fd=each) for each in (source, target)]
            try:
                _merge(inner[0], inner[1])
            finally:
                for each in inner:
                    os.close(each)


def _files(root: Path, inside: Path) -> Iterator[Path]:
    with suppress(OSError), open_folder(root / inside) as folder, os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield inside / entry.name
            elif entry.name != ".git":
                yield from _files(root, inside / entry.name)
