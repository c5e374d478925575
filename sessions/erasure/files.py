"""The files that the server keeps for a session."""

from pathlib import Path

from agentserve.config import get_config
from sessions.workspaces import folders


def trace_of(session_id: str) -> Path:
    return get_config().state / "traces" / f"{session_id}.ndjson"


def own_workspaces(session_id: str) -> dict[str, Path]:
    """Return the workspaces of a session and its peers, by agent, less any that all share."""
    agents = (folder.name for folder in (get_config().state / "workspaces").glob("*/"))
    places = {agent: folders.workspace_of(agent, session_id) for agent in agents}
    return {a: place for a, place in places.items() if not folders.is_shared(place, session_id)}


def remove(session_id: str) -> None:
    folders.remove_workspaces(session_id)
    trace_of(session_id).unlink(missing_ok=True)
