"""Creates, copies and removes the workspace folders of sessions.

Every workspace has a slot in the state root. For one that is elsewhere the slot is a link, so a
session stays where it began, and a job can erase it without loading the agent.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from agentserve import node_health
from agentserve.config import get_config
from agentserve.harness.workspace import slots
from agentserve.harness.workspace.file_masker import mark_files
from agentserve.harness.workspace.trees import copy_tree, remove_tree
from agentserve.harness.workspace.visibility import VisibleFiles, is_env_file
from agentserve.harness.workspace.writes import file_targets, real_root, write_files
from agentserve.loader import Project
from agentserve.masking.maskers import for_agent
from agentserve.web.errors import Refusal, is_outage
from sessions.workspaces import held_files


def workspace_of(agent: str, session_id: str) -> Path:
    slot = _slot(agent, session_id)
    return slots.linked_folder(slot) or slot


def is_shared(workspace: Path, session_id: str) -> bool:
    return workspace.name != session_id


def create_workspace(project: Project, session_id: str, shared: Path | None = None) -> None:
    """Give a new session its place and its seed files. Most need neither, and touch no disk."""
    places = project.workspaces
    with _reporting():
        own = places.parent and places.parent / session_id
        if elsewhere := shared or places.shared or own:
            _link(project.slug, session_id, elsewhere)
    if places.seed and not shared:
        seed(project, workspace_of(project.slug, session_id))


def seed(project: Project, workspace: Path) -> None:
    state = get_config().state

    def skip(path: Path) -> bool:
        return is_env_file(path.name) or path.name == "__pycache__" or path == state

    if project.workspaces.seed:
        with _reporting():
            copy_tree(project.workspaces.seed, real_root(workspace), skip)


def check_files(agent: str, session_id: str, files: Mapping[str, str]) -> None:
    """Refuse files that could not be written to the workspace as it is now."""
    if files:
        with _for_files(agent, session_id) as (workspace, is_private):
            file_targets(workspace, files, is_private)


def add_files(agent: str, session_id: str, files: Mapping[str, str]) -> None:
    with _for_files(agent, session_id) as (workspace, is_private):
        mark_files(for_agent(agent), files)
        write_files(workspace, files, is_private)


@contextmanager
def _for_files(agent: str, session_id: str) -> Iterator[tuple[Path, Callable[[Path], bool]]]:
    workspace = workspace_of(agent, session_id)
    try:
        with _reporting():
            shared = is_shared(workspace, session_id)
            yield workspace, view_of(workspace).is_private if shared else lambda _: False
    except ValueError as error:
        raise Refusal("invalid_request", f"workspaceFiles: {error}") from None


def view_of(workspace: Path) -> VisibleFiles:
    return VisibleFiles(real_root(workspace), [get_config().state])


def copy_workspace(agent: str, source_id: str, target_id: str) -> None:
    source = workspace_of(agent, source_id)
    target = source if is_shared(source, source_id) else source.with_name(target_id)
    try:
        with _reporting():
            if target != _slot(agent, target_id):
                _link(agent, target_id, target)
            if target != source and source.is_dir():
                copy_tree(real_root(source), real_root(target))
    except Refusal:
        remove_workspace(agent, target_id)
        raise


def remove_workspace(agent: str, session_id: str) -> None:
    if node_health.lacks_state_root():
        return
    workspace = workspace_of(agent, session_id)
    if not is_shared(workspace, session_id):
        remove_tree(workspace)
    slots.unlink(_slot(agent, session_id))


def remove_workspaces(session_id: str) -> None:
    """Remove a session's workspace, and those that its peers have under its id."""
    held_files.remove_all(session_id)
    for folder in (get_config().state / "workspaces").glob("*/"):
        if os.path.lexists(folder / session_id):
            remove_workspace(folder.name, session_id)


def unavailable(error: OSError) -> Refusal:
    advice = "Check the state root, and the agent's cwd or workspace_dir."
    return Refusal(
        "workspace_unavailable", f"The workspace cannot be used: {error.strerror}. {advice}"
    )


def require_shared() -> None:
    """Files that only this node has would be missing from a turn, with no sign of it."""
    if fault := node_health.lacks_state_root():
        raise Refusal("workspace_unavailable", fault)


def _slot(agent: str, session_id: str) -> Path:
    require_shared()
    return get_config().state.joinpath("workspaces", agent, session_id)


def _link(agent: str, session_id: str, workspace: Path) -> None:
    if workspace.is_relative_to(get_config().state):
        message = "The agent's cwd or workspace_dir is inside the state root. Choose another."
        raise Refusal("workspace_unavailable", message)
    slots.link(_slot(agent, session_id), workspace)


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_outage(error):
            raise
        raise unavailable(error) from None
