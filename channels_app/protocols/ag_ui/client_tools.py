"""Admits the tools that a page offers to run."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from agentserve.access.callers import Caller
from agentserve.harness.caller_schema import MAX_CHARS, usable_schema
from agentserve.harness.mcp_client.schemas import for_model
from agentserve.harness.tools.ask import ASK
from agentserve.loader import Project
from agentserve.sdk.events import ClientTool
from agentserve.web.errors import Refusal
from channels_app.protocols.views import CamelBody
from sessions.turns.files.read_tool import READ_ATTACHMENT

_MOST_TOOLS = 64


class DeclaredTool(CamelBody):
    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    description: str = ""
    parameters: dict[str, Any] | None = None


def admitted_tools(
    caller: Caller, project: Project, declared: Sequence[DeclaredTool]
) -> list[ClientTool]:
    """None may have the name of the agent's own tool, whose result the page could then forge."""
    most = MAX_CHARS
    if caller.is_end_user:
        most = min(most, project.agent.limits.chars_per_user_message)
    chars = sum(len(json.dumps(tool.model_dump(), ensure_ascii=False)) for tool in declared)
    if len(declared) > _MOST_TOOLS or chars > most:
        limit = f"{_MOST_TOOLS} tools, with {most:,} characters of JSON in all"
        raise Refusal("too_large", f"tools: The limit is {limit}.")
    taken, tools = {*project.tools, ASK.name, READ_ATTACHMENT.name}, []
    for place, tool in enumerate(declared):
        connection, is_joined, _ = tool.name.partition("__")
        if tool.name in taken or (is_joined and connection in project.connections):
            why = f"Another tool has the name {tool.name}. Give this one its own."
            raise Refusal("invalid_request", f"tools.{place}.name: {why}")
        taken.add(tool.name)
        try:
            schema = for_model(usable_schema(tool.parameters or {}))
        except ValueError as error:
            raise Refusal("invalid_request", f"tools.{place}.parameters: {error}.") from None
        tools.append(ClientTool(name=tool.name, description=tool.description, parameters=schema))
    return tools
