"""Copies a session's files into its workspace, where a command can reach them."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from agentserve.harness.workspace.writes import file_targets, replace_file
from sessions.attachments import storage
from sessions.attachments.session_files import files_of
from sessions.workspaces import folders

FOLDER = "attachments"


def copy_missing(agent: str, session_id: str, top_id: str) -> None:
    """A copy that is there stays as it is, because a command may have changed it."""
    refs = files_of(agent, session_id, from_people=True)
    # Other people's sessions could read a workspace that is shared.
    if not refs or folders.is_shared(workspace := folders.workspace_of(agent, top_id), top_id):
        return
    taken: set[str] = set()
    for ref in refs:
        name, number = ref.name, 1
        while name.casefold() in taken:
            number += 1
            name = f"{PurePosixPath(ref.name).stem}-{number}{PurePosixPath(ref.name).suffix}"
        taken.add(name.casefold())
        # A command may have put anything in the folder's place.
        with suppress(ValueError, storage.FileGone):
            _copy(workspace, f"{FOLDER}/{name}", ref.id)


def _copy(workspace: Path, name: str, file_id: str) -> None:
    [path] = file_targets(workspace, {name: ""}, lambda _: False).values()
    if not path.exists():
        with storage.open_file(file_id) as stored:
            replace_file(path, stored.read())
