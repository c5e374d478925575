"""Gives tools the approval policies that the agent's settings have for them, and checks each."""

import copy
from collections.abc import Iterator

from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.tools.builtins import BUILTINS, tool_names
from agentserve.loader.declarations.config import settings_file
from agentserve.sdk.agent import Agent
from agentserve.sdk.approvals import Approval
from agentserve.sdk.tools.decorator import Tool
from agentserve.text.error_hints import hint


def apply_policies(tools: dict[str, Tool], agent: Agent, snapshot: Snapshot) -> None:
    file = settings_file(snapshot)
    for name, tool in tools.items():
        _check_fields(tool.approval, [tool], snapshot, f"agent/tools/{name}.py", "needs_approval")
    for choice, policy in agent.approvals.items():
        names = list(_chosen("approvals", choice, agent, tools, snapshot))
        _check_fields(policy, [tools[n] for n in names], snapshot, file, f"approvals.{choice}")
        for name in names:
            if tools[name].needs_approval is not False:
                snapshot.report.warn(file, None, f"approvals: replaces the policy of {name}")
            tools[name] = _gated(tools[name], policy)
    for choice in agent.approve_tools:
        for name in _chosen("approve_tools", choice, agent, tools, snapshot):
            # Every call now needs approval, and from the same people as before.
            policy = tools[name].approval.model_copy(update={"when": None})
            tools[name] = _gated(tools[name], policy)


def _gated(tool: Tool, policy: Approval) -> Tool:
    gated = copy.copy(tool)  # Every agent shares the built-ins.
    gated.options = tool.options.model_copy(update={"needs_approval": True})
    gated.needs_approval, gated.approval = True, policy
    return gated


def _chosen(
    option: str, choice: str, agent: Agent, tools: dict[str, Tool], snapshot: Snapshot
) -> Iterator[str]:
    """A built-in that stands for several tools needs approval for those that write."""
    file = settings_file(snapshot)
    if choice in agent.tools and choice not in tools:
        yield from (name for name in tool_names(choice) if tools[name].effect == "write")
    elif tools.get(choice) is BUILTINS["ask"]:
        snapshot.report.error(file, None, f"{option}: 'ask' already waits for a person")
    elif choice in tools:
        yield choice
    elif f"agent/tools/{choice}.py" not in snapshot.files:
        message = f"{option}: {choice!r} is not one of the agent's tools"
        snapshot.report.error(file, None, f"{message}; {hint(choice, tools)}")


def _check_fields(
    policy: Approval, tools: list[Tool], snapshot: Snapshot, file: str, option: str
) -> None:
    for name in policy.named_fields if tools else ():
        known = [field for tool in tools for field in tool.schema.get("properties", {})]
        if name not in known:
            message = f"{option}: the tool's input has no field {name!r}; {hint(name, known)}"
            snapshot.report.error(file, None, message)
