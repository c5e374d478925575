"""Refuses the settings with which a confined agent would have the server work outside for it."""

from agentserve.agent_files.snapshot import Snapshot
from agentserve.loader.declarations.config import settings_file
from agentserve.sdk.agent import Agent

_WAY_OUT = "remove it, or deploy with --no-confine, which needs the scope unconfine"


def check_confined(agent: Agent, snapshot: Snapshot) -> Agent:
    """Return the agent without its folders, so that the rest of the load does not read them."""
    # Git reaches a path, and any host over SSH, as the server's user.
    repos = [repo.url for repo in agent.cloud.repos] if agent.cloud else []
    reaching = {
        "sandbox=False": not agent.sandbox,
        "cwd": agent.cwd,
        "workspace_dir": agent.workspace_dir,
        **{f"the repository {url}": not url.startswith(("https://", "http://")) for url in repos},
    }
    for setting in (name for name, is_set in reaching.items() if is_set):
        message = f"{setting} reaches outside the agent's confinement; {_WAY_OUT}"
        snapshot.report.error(settings_file(snapshot), None, message)
    return agent.model_copy(update={"cwd": None, "workspace_dir": None})
