"""How much of an agent's definition a caller is shown."""

from typing import Any

from agentserve.access.callers import Caller
from agentserve.access.end_users.visibility import shown_fields
from agentserve.access.groups import missing_groups
from agentserve.loader import Project

_FOR_ANYONE = ("slug", "name", "description", "generation")


def may_inspect(caller: Caller) -> bool:
    """These rights reach the instructions anyway, in a session's model requests or the source."""
    if caller.is_end_user:
        return False
    return caller.can("chat") or caller.can("view_any") or caller.can("deploy")


def describe_for(caller: Caller, project: Project) -> dict[str, Any]:
    whole = project.describe()
    if may_inspect(caller):
        whole["warnings"] += filter(None, [missing_groups(project.approval_groups)])
        return whole
    if caller.is_end_user:
        return shown_fields("Info", whole)
    tools = whole["tools"] if caller.can("tools") else []
    return {name: whole[name] for name in _FOR_ANYONE} | {"tools": tools}
