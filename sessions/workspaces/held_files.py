"""Keeps a copy of the workspace for a call that waits for approval while its conversation goes on.

The call runs in the copy, so nothing that is written after the request can change what it does.
The copy is beside the workspaces, where a confined tool reaches it. The list of what it held at
first is where no tool does.
"""

import hashlib
import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import cast

from agentserve.config import get_config
from agentserve.harness.workspace.safe_open import open_folder, open_inside
from agentserve.harness.workspace.trees import copy_tree, remove_tree
from agentserve.harness.workspace.writes import real_root, replace_file

_CONFLICTS = "approved-calls"


@dataclass(frozen=True, slots=True)
class HeldFiles:
    agent: str
    session_id: str
    call_id: str

    @property
    def folder(self) -> Path:
        name = f"{self.session_id}.{self.call_id}"
        return get_config().state / "workspaces" / self.agent / name

    @property
    def _listing(self) -> Path:
        return _listings(self.session_id) / self.agent / self.call_id

    def take(self, workspace: Path) -> None:
        """The listing is made first, so that `remove_all` finds a copy that a crash cut short."""
        listing, copy = real_root(self._listing), real_root(self.folder)
        replace_file(listing, b"{}")
        remove_tree(copy)
        if workspace.is_dir():
            copy_tree(real_root(workspace), copy)
            replace_file(listing, json.dumps(_digests(copy)).encode())

    def are_kept(self) -> bool:
        return self._listing.is_file() and (self.folder.is_dir() or not self._first_digests())

    def bring_back(self, workspace: Path) -> dict[str, str]:
        """Apply the call's changes to the workspace. It is safe to repeat.

        A file that the conversation has changed too stays. Return where the call's own versions
        of those are, by their paths.
        """
        copy, live = real_root(self.folder), real_root(workspace)
        before, after = self._first_digests(), _digests(copy)
        changed, in_conflict = set(), set()
        for name in sorted(before.keys() | after.keys(), key=lambda name: name in after):
            if after.get(name) == before.get(name):
                continue
            now = _digest_at(live / name)
            if now in (None, before.get(name)):
                with suppress(FileNotFoundError), open_folder((live / name).parent) as folder:
                    os.unlink(Path(name).name, dir_fd=folder)
                changed.add(name)
            elif name in after and now != after[name]:
                in_conflict.add(name)
        aside = f"{_CONFLICTS}/{self.call_id}"
        _copy_only(changed & after.keys(), copy, live)
        _copy_only(in_conflict, copy, live / aside)
        return {name: f"{aside}/{name}" for name in sorted(in_conflict)}

    def remove(self) -> None:
        remove_tree(self.folder)
        self._listing.unlink(missing_ok=True)

    def _first_digests(self) -> dict[str, str]:
        return dict(json.loads(self._listing.read_bytes()))


def remove_all(session_id: str) -> None:
    for listing in list(_listings(session_id).glob("*/*")):
        HeldFiles(listing.parent.name, session_id, listing.name).remove()
    remove_tree(_listings(session_id))


def _listings(session_id: str) -> Path:
    return get_config().state / "held-files" / session_id


def _copy_only(names: Collection[str], source: Path, target: Path) -> None:
    wanted = {source / part for name in names for part in (Path(name), *Path(name).parents)}
    if wanted:
        copy_tree(source, target, lambda path: path not in wanted)
    for name in names:
        _digest_at(target / name)  # This flushes it.


def _digests(root: Path) -> dict[str, str]:
    """Return the digest of each file and link by its path. All of it is flushed on the way."""
    found = {}
    with suppress(FileNotFoundError), open_folder(root) as top:
        for inside, folders, files, folder in os.fwalk(dir_fd=top):
            os.fsync(folder)
            for name in (*folders, *files):
                if (digest := _digest(folder, name)) not in (None, "other"):
                    found[Path(inside, name).as_posix()] = str(digest)
    return found


def _digest_at(path: Path) -> str | None:
    try:
        with open_folder(path.parent) as folder:
            return _digest(folder, path.name)
    except FileNotFoundError:
        return None
    except OSError:  # A file or a link stands where one of its folders was.
        return "other"


def _digest(folder: int, name: str) -> str | None:
    try:
        mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
        if stat.S_ISLNK(mode):
            return f"link {os.readlink(name, dir_fd=folder)}"
        if not stat.S_ISREG(mode):
            return "other"
        with open_inside(folder, name) as file:
            os.fsync(file.fileno())
            kind = "program" if mode & stat.S_IXUSR else "file"
            digest = hashlib.file_digest(cast(BufferedReader, file), "sha256")
            return f"{kind} {digest.hexdigest()}"
    except FileNotFoundError:
        return None
