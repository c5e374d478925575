"""Puts files in a workspace, durably and never outside it."""

import os
import re
import stat
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from agentserve.harness.workspace.safe_open import open_folder, open_inside
from agentserve.text.sanitize import clean

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 1024
MAX_DEPTH = 64
_UNFIT = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def check_paths(files: Mapping[str, str]) -> None:
    """Raise ValueError, naming the path, unless these files can exist together in a workspace."""
    for name in files:
        if fault := path_fault(name):
            raise _refusal(name, fault)
    _check_clashes({name: PurePosixPath(name).parts for name in files})


def path_fault(name: str) -> str | None:
    parts = name.split("/")
    if _UNFIT.search(name):
        return "contains a control character"
    if "\\" in name:
        return "contains a backslash; separate folders with /"
    if name.startswith("/") or re.match("[A-Za-z]:/", name):
        return "is absolute; give a path relative to the workspace"
    if ".." in parts:
        return "contains '..', which could leave the workspace"
    if parts[-1] in ("", "."):
        return "does not name a file"
    if len(name.encode()) > MAX_PATH_BYTES or len(parts) > MAX_DEPTH:
        return f"is too long; the limit is {MAX_PATH_BYTES} bytes and {MAX_DEPTH} levels"
    if any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        return f"is too long; the limit for one name is {MAX_NAME_BYTES} bytes"
    return None


def file_targets(
    root: Path, files: Mapping[str, str], is_private: Callable[[Path], bool]
) -> dict[str, Path]:
    """Return each file's real path under `root`. Raises ValueError if one cannot be written."""
    check_paths(files)
    root = real_root(root)
    targets = {name: _target(root, name) for name in files}
    for name, path in targets.items():
        if is_private(path) or is_private(root / name):
            raise _refusal(name, "is private: it is a .env file or the server's data")
    _check_clashes({name: path.relative_to(root).parts for name, path in targets.items()})
    return targets


def write_files(
    root: Path, files: Mapping[str, str], is_private: Callable[[Path], bool] = lambda _: False
) -> None:
    """Write text files under `root` and flush them. A bad path is refused before any is written."""
    changed: set[Path] = set()
    for name, path in file_targets(root, files, is_private).items():
        changed |= _put(path, clean(files[name]).encode())
    for folder in changed:
        flush(folder)


def replace_file(path: Path, content: bytes) -> None:
    """Write a file at a real path, so that a crash leaves either the old content or the new."""
    for folder in _put(path, content):
        flush(folder)


def add_file(path: Path, content: bytes) -> None:
    """As `replace_file`, but a file that is there stays, however late it came."""
    # A command may put a link to an outside file in the draft's place.
    with suppress(FileExistsError):
        for folder in _put(path, content, partial(os.link, follow_symlinks=False)):
            flush(folder)


def real_path(path: Path) -> Path:
    """`path` with its links followed. Raises OSError for a loop of links."""
    # On a loop realpath gives up and leaves the rest unresolved, where a link could still hide.
    resolved = Path(os.path.realpath(path))
    if any(part.is_symlink() for part in (resolved, *resolved.parents)):
        raise OSError(0, "Too many levels of symbolic links")
    return resolved


def real_root(workspace: Path) -> Path:
    """A workspace's real path. A link in its own place may be an agent's, and is not followed."""
    return real_path(workspace.parent) / workspace.name


def _target(root: Path, name: str) -> Path:
    try:
        path = real_path(root / name)
    except OSError as error:
        raise _refusal(name, f"cannot be reached: {error.strerror}") from None
    if not path.is_relative_to(root):
        raise _refusal(name, "leaves the workspace through a link")
    if path.is_dir():
        raise _refusal(name, "is a folder in the workspace")
    if any(folder.exists() and not folder.is_dir() for folder in path.parents):
        raise _refusal(name, "needs a folder where the workspace has a file")
    return path


def _check_clashes(paths: Mapping[str, tuple[str, ...]]) -> None:
    owners: dict[tuple[str, ...], str] = {}
    for name, parts in paths.items():
        if owners.setdefault(parts, name) != name:
            raise _refusal(name, f"is the same file as {owners[parts]!r}")
    for name, parts in paths.items():
        for depth in range(1, len(parts)):
            if parts[:depth] in owners:
                raise _refusal(name, f"needs a folder where {owners[parts[:depth]]!r} is a file")


def _refusal(name: str, fault: str) -> ValueError:
    return ValueError(f"The path {name[:200]!r} {fault}.")


def _put(path: Path, content: bytes, place: Callable[..., None] = os.replace) -> set[Path]:
    """Swap a flushed file into place. Returns the folders whose entries changed."""
    changed = {path.parent} | {folder.parent for folder in path.parents if not folder.exists()}
    draft = f".draft-{uuid.uuid4().hex}"
    with open_folder(path.parent, create=True) as folder:
        try:
            with open_inside(folder, draft, "xb") as file:
                with suppress(FileNotFoundError):
                    before = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
                    os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            place(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
    return changed


def flush(path: Path) -> None:
    """Make a file's content, or a folder's entries, last through a power loss."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
