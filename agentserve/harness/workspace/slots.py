"""Reads and makes the links in the state root that lead to workspaces elsewhere.

A confined agent can write in the folder of its slots, so a link there may be its own, and lead
anywhere. For such an agent the server keeps a copy of each of its own links, and reads only those.
"""

from contextlib import suppress
from pathlib import Path

from agentserve.harness.workspace.writes import flush


def distrust_links(slots: Path) -> None:
    """Call this before a confined process is shown an agent's folder of slots."""
    if not (copies := _copies(slots)).is_dir():
        copies.mkdir(parents=True, exist_ok=True)
        for folder in copies.parents[:2]:
            flush(folder)


def linked_folder(slot: Path) -> Path | None:
    """The folder to which the server has linked a slot, if it has."""
    try:
        # In this order, because the folder of copies is made before an agent can make a link.
        target, copies = slot.readlink(), _copies(slot.parent)
        return (copies / slot.name).readlink() if copies.is_dir() else target
    except OSError:
        return None


def link(slot: Path, workspace: Path) -> None:
    slot.parent.mkdir(parents=True, exist_ok=True)
    copies = _copies(slot.parent)
    for path in (copies / slot.name, slot) if copies.is_dir() else (slot,):
        with suppress(FileExistsError):  # A peer's may be made again, after a crash or in parallel.
            path.symlink_to(workspace)
        # Were the link lost, the session would go on in an empty folder.
        for folder in path.parents[:3]:
            flush(folder)


def unlink(slot: Path) -> None:
    for path in (slot, _copies(slot.parent) / slot.name):
        with suppress(OSError):
            path.unlink()


def _copies(slots: Path) -> Path:
    return slots.parents[1] / "workspace-links" / slots.name
