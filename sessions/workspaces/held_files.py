"""Keeps a copy of the workspace for a call that waits for approval while its conversation goes on.

The call runs in the copy, so nothing that is written after the request can change what it does.
The copy is beside the workspaces, where a confined tool reaches it. The list of what it held at
first is where no tool does. A turn changes these, and the workspace, only through `drafts`.
"""

import errno
import hashlib
import json
import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import cast

from agentserve.config import get_config
from agentserve.harness.workspace import slots
from agentserve.harness.workspace.safe_open import open_folder, open_inside
from agentserve.harness.workspace.trees import copy_tree, remove_tree
from agentserve.harness.workspace.writes import real_root, replace_file
from sessions.workspaces.drafts import Drafts, revoke, take_over

_CONFLICTS = "approved-calls"
_DRAFTS = ".drafts"


@dataclass(frozen=True, slots=True)
class HeldFiles:
    agent: str
    session_id: str
    call_id: str

    @property
    def folder(self) -> Path:
        return _slots(self.agent) / f"{self.session_id}.{self.call_id}"

    @property
    def _listing(self) -> Path:
        return _listings(self.session_id) / self.agent / self.call_id

    @property
    def _workspace(self) -> Path:
        slot = _slots(self.agent) / self.session_id
        return slots.linked_folder(slot) or slot

    @property
    def _workspace_drafts(self) -> Path:
        return _drafts_for(self._workspace.with_name(self.folder.name))

    def take(self, require_claim: Callable[[], None]) -> None:
        """The listing's folder is made first, so `remove_all` finds a copy that was cut short."""
        copy = real_root(self.folder)
        with (
            take_over(_drafts_for(self._listing), require_claim) as listings,
            take_over(_drafts_for(copy), require_claim) as copies,
        ):
            if has_files := self._workspace.is_dir():
                copy_tree(real_root(self._workspace), copies.path / "new")
            replace_file(listings.path / "new", json.dumps(_digests(copies.path / "new")).encode())
            listings.publish("new", real_root(self._listing))
            if os.path.lexists(copy):
                copies.discard(copy)
            if has_files:
                copies.publish("new", copy)

    def are_kept(self) -> bool:
        try:
            return not self._first_digests() or self.folder.is_dir()
        except FileNotFoundError:
            return False

    def stop_earlier_runs(self, require_claim: Callable[[], None]) -> None:
        """Before the call runs again, or a node that wakes would bring back half of a file."""
        with take_over(self._workspace_drafts, require_claim):
            pass

    def bring_back(self, require_claim: Callable[[], None]) -> dict[str, str]:
        """Apply the call's changes to the workspace. It is safe to repeat.

        A file that the conversation has changed too stays. Return where the call's own versions
        of those are, by their paths.
        """
        with take_over(self._workspace_drafts, require_claim) as drafts:
            if not self.are_kept():  # It would look as if the call had deleted every file.
                raise FileNotFoundError(errno.ENOENT, "The call's copy of it is gone")
            return self._apply(drafts)

    def _apply(self, drafts: Drafts) -> dict[str, str]:
        copy, live = real_root(self.folder), real_root(self._workspace)
        before, after = self._first_digests(), _digests(copy)
        written = {name for name in after if after[name] != before.get(name)}
        _copy_only(written, copy, drafts.path / "new")
        for name in sorted(before.keys() - after.keys()):
            if _digest_at(live / name) == before[name]:
                drafts.discard(live / name)
        aside = {}
        for name in sorted(written):
            if (now := _digest_at(live / name)) in (None, before.get(name)):
                drafts.publish(f"new/{name}", live / name)
            elif now != after[name]:
                aside[name] = f"{_CONFLICTS}/{self.call_id}/{name}"
        for name, place in aside.items():
            if _digest_at(live / place) is None:
                drafts.publish(f"new/{name}", live / place)
        return aside

    def remove(self) -> None:
        """The drafts go first, so that nobody acts on a copy of which a part is gone."""
        for place in self._workspace_drafts, _drafts_for(self.folder), _drafts_for(self._listing):
            revoke(place)
        remove_tree(self.folder)
        self._listing.unlink(missing_ok=True)

    def _first_digests(self) -> dict[str, str]:
        return dict(json.loads(self._listing.read_bytes()))


def remove_all(session_id: str) -> None:
    for listings in list(_listings(session_id).glob("*/")):
        # A call that outlasted its turn may have written to its copy after that was removed.
        copies = _slots(listings.name).glob(f"{session_id}.*")
        for name in {path.name for path in (*copies, *listings.glob("*"))}:
            call_id = name.removeprefix(f"{session_id}.").removesuffix(_DRAFTS)
            HeldFiles(listings.name, session_id, call_id).remove()
    remove_tree(_listings(session_id))


def _slots(agent: str) -> Path:
    return get_config().state / "workspaces" / agent


def _listings(session_id: str) -> Path:
    return get_config().state / "held-files" / session_id


def _drafts_for(path: Path) -> Path:
    return path.with_name(path.name + _DRAFTS)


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
