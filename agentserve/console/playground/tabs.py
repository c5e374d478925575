"""The playground's tabs. To add one, list it in `TABS` and write `tabs/<name>.html`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentserve.access.agent_info import describe_for, may_inspect
from agentserve.config import get_config
from agentserve.connections.manager import connection_manager
from agentserve.console.playground import evals, windows
from agentserve.console.playground.files import browse
from agentserve.console.playground.request import PlaygroundRequest
from agentserve.harness.tools.shell import ProcessTool
from agentserve.text.schema_fields import fields_of
from agentserve.web.errors import Refusal

# How long a page that lists tools waits for MCP servers that are connecting.
_MCP_SECONDS = 5


@dataclass(frozen=True)
class Tab:
    label: str
    context: Callable[[PlaygroundRequest], dict[str, Any]]


def _conversation(playground: PlaygroundRequest) -> dict[str, Any]:
    return {
        "window": playground.session and windows.latest(playground.session),
        **_agent(playground, 0),
    }


def _agent(playground: PlaygroundRequest, seconds: float = _MCP_SECONDS) -> dict[str, Any]:
    project = playground.mount.project
    return {
        "info": project
        and describe_for(playground.caller, connection_manager.add_all_tools_sync(project, seconds))
    }


def _require_inspection(playground: PlaygroundRequest) -> None:
    if not may_inspect(playground.caller):
        raise Refusal("forbidden", "This view needs the right to chat, view sessions or deploy.")


def _agent_tab(playground: PlaygroundRequest) -> dict[str, Any]:
    _require_inspection(playground)
    if not (project := playground.mount.project):
        return {}
    runs_commands = any(isinstance(tool, ProcessTool) for tool in project.tools.values())
    return _agent(playground) | {
        "skills": project.skills.values(),
        "runs_commands": runs_commands,
        "may_dispatch": get_config().dev and playground.may_chat,
    }


def _tools(playground: PlaygroundRequest) -> dict[str, Any]:
    if not playground.may_call_tools:
        _require_inspection(playground)
    context = _agent(playground)
    tools = context["info"]["tools"] if context["info"] else []
    # The author's own tools come first. A link may name a tool that has since been removed.
    tools = sorted(tools, key=lambda tool: tool["builtin"])
    named = [tool for tool in tools if tool["name"] == playground.address.tool]
    tool = next(iter(named or tools), None)
    return context | {
        "tools": tools,
        "tool": tool,
        "fields": tool and fields_of(tool["inputSchema"]),
    }


def _channels(playground: PlaygroundRequest) -> dict[str, Any]:
    _require_inspection(playground)
    context = _agent(playground, 0)
    routes = []
    for channel in context["info"]["channels"] if context["info"] else []:
        for route in channel["routes"]:
            route["url"] = f"{channel['id']}{route['path']}".rstrip("/")
            route["name"] = f"{route['method']} {route['url']}"
            routes.append(route | {"channel": channel})
    named = [route for route in routes if route["name"] == playground.address.route]
    if not (chosen := next(iter(named or routes), None)):
        return context
    body, query = (fields_of(chosen[part] or {}) for part in ("bodySchema", "querySchema"))
    return context | {"routes": routes, "route": chosen, "fields": body, "query": query}


TABS = {
    "chat": Tab("Chat", _conversation),
    "trace": Tab("Trace", _conversation),
    "files": Tab("Files", browse),
    "tools": Tab("Tools", _tools),
    "channels": Tab("Channels", _channels),
    "evals": Tab("Evals", evals.tab),
    "agent": Tab("Agent", _agent_tab),
}


def tabs_for(playground: PlaygroundRequest) -> dict[str, Tab]:
    project, inspects = playground.mount.project, may_inspect(playground.caller)
    shown = {
        "tools": inspects or playground.may_call_tools,
        "channels": inspects and project and (project.channels or project.hooks),
        "agent": inspects,
        "evals": playground.caller.can("view_evals"),
    }
    return {name: tab for name, tab in TABS.items() if shown.get(name, True)}


def find_tab(name: str) -> Tab:
    if name not in TABS:
        raise Refusal("not_found", f"There is no view {name!r}. The views are: {', '.join(TABS)}.")
    return TABS[name]
