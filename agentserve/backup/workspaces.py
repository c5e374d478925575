"""Backs up and restores the workspaces that lie outside the state root.

A session's own, under its agent's `cwd`, is saved in the place of its link. A restored state root
is therefore whole before anything outside it is touched, and stays whole if that fails.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.harness.workspace.slots import linked_folder
from agentserve.harness.workspace.trees import remove_tree
from agentserve.harness.workspace.writes import flush

# Among the archive's files: each saved workspace's folder, by the path of its link.
LOCATIONS_FILE = "workspace-locations.json"


@dataclass
class ExternalWorkspaces:
    own: dict[str, Path] = field(default_factory=dict)
    shared: set[Path] = field(default_factory=set)
    missing_parents: set[Path] = field(default_factory=set)

    def locations(self) -> bytes:
        return json.dumps({slot: str(folder) for slot, folder in self.own.items()}).encode()


def find_outside(root: Path) -> ExternalWorkspaces:
    found = ExternalWorkspaces()
    for slot in _slots(root):
        if (folder := linked_folder(root / slot)) is None:
            continue
        if folder.name != slot.name:
            found.shared.add(folder)
        elif folder.is_dir() and not folder.is_symlink():
            found.own[str(slot)] = folder
        elif not folder.parent.is_dir():
            found.missing_parents.add(folder.parent)
    return found


def take_locations(staged: Path) -> dict[Path, Path]:
    """Read the file and remove it. It can only send a workspace to a folder of its own name."""
    file = staged / LOCATIONS_FILE
    listed = json.loads(file.read_bytes()) if file.exists() else {}
    file.unlink(missing_ok=True)
    folders = {slot: Path(listed[str(slot)]) for slot in _slots(staged) if str(slot) in listed}
    return {
        slot: folder
        for slot, folder in folders.items()
        if folder.is_absolute()
        and folder.name == slot.name
        and (staged / slot).resolve() == staged / slot
    }


def move_back(root: Path, locations: dict[Path, Path], replaced: Path | None) -> dict[Path, str]:
    """Return why workspaces have stayed in the state root, by the `cwd` that they came from."""
    stayed, moved = {}, set()
    for slot, folder in locations.items():
        try:
            # A peer with the same `cwd` has the same folder.
            if folder not in moved:
                if replaced and linked_folder(replaced / slot) == folder and folder.is_dir():
                    (replaced / slot).unlink()
                    shutil.move(folder, replaced / slot)
                # It may be a running server's, if this restore is a rehearsal.
                if os.path.lexists(folder):
                    stayed[folder.parent] = "their folders exist already, and were left as they are"
                    continue
                _copy(root / slot, folder)
                moved.add(folder)
        except OSError as error:
            cause = error.strerror or "a file cannot be copied"
            stayed[folder.parent] = f"their folders cannot be written ({cause})"
            continue
        remove_tree(root / slot)
        (root / slot).symlink_to(folder)
        flush((root / slot).parent)
    return stayed


def flush_tree(top: Path) -> None:
    for folder, _, names in os.walk(top):
        for path in (Path(folder), *(Path(folder, name) for name in names)):
            if not path.is_symlink():
                flush(path)


def _copy(source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    try:
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        flush_tree(target)
        flush(target.parent)
    except OSError:
        remove_tree(target)
        raise


def _slots(root: Path) -> Iterator[Path]:
    for agent in (root / "workspaces").glob("*/"):
        with suppress(FileNotFoundError):
            yield from (slot.relative_to(root) for slot in agent.iterdir())
