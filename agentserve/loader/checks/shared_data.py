"""Warns an agent that has end users of the settings by which one could learn of another."""

from collections.abc import Mapping

from agentserve.agent_files.snapshot import Snapshot
from agentserve.loader.declarations.config import settings_file
from agentserve.sdk.agent import Agent
from agentserve.sdk.tools.decorator import Tool


def warn_of_shared_data(snapshot: Snapshot, agent: Agent, tools: Mapping[str, Tool]) -> None:
    if not (agent.users or agent.origins):
        return
    shared = {
        "shared_memory": agent.shared_memory and "memory" in tools,
        "workspace_dir": agent.workspace_dir and ("edit" in tools or "shell" in tools),
    }
    for setting in filter(shared.get, shared):
        why = "what the model saves there for one end user, it can tell another"
        snapshot.report.warn(settings_file(snapshot), None, f"{setting}: {why}")
