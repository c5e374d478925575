"""Copies a session's files into its workspace, where a command can reach them."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from agentserve.harness.tools.shell import Script, Shell
from agentserve.harness.workspace.writes import add_file, file_targets
from agentserve.loader import Project
from sessions.attachments import storage
from sessions.attachments.session_files import files_of
from sessions.log.transaction import Log
from sessions.workspaces import folders

FOLDER = "attachments"


def has_copies(project: Project, log: Log) -> bool:
    """A checkout would push them, and other people's sessions could read a shared workspace."""
    runs_commands = any(isinstance(tool, Shell | Script) for tool in project.tools.values())
    if not runs_commands or project.agent.runtime == "cloud":
        return False
    return not folders.is_shared(folders.workspace_of(log.agent, log.top_id), log.top_id)


def copy_missing(project: Project, log: Log) -> None:
    """A copy that is there stays as it is, because a command may have changed it."""
    refs = files_of(log.agent, log.id, from_people=True) if has_copies(project, log) else []
    workspace = folders.workspace_of(log.agent, log.top_id)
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
            add_file(path, stored.read())
