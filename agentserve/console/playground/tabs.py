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
from agentserve.console.playground.schema_form import fields_of
from agentserve.harness.tools.shell import ProcessTool
from agentserve.web.errors import Refusal

# How long a page that lists tools waits for MCP servers that are connecting.
_MCP_SECONDS = 5


@dataclass(frozen=True)
class Tab:
    label: str
    context: Callable[[PlaygroundRequest], dict[str, Any]]


def _conversation(visit: PlaygroundRequest) -> dict[str, Any]:
    return {"window": visit.session and windows.latest(visit.session), **_agent(visit, 0)}


def _agent(visit: PlaygroundRequest, seconds: float = _MCP_SECONDS) -> dict[str, Any]:
    project = visit.mount.project
    return {
        "info": project
        and describe_for(visit.caller, connection_manager.add_all_tools_sync(project, seconds))
    }


def _require_inspection(visit: PlaygroundRequest) -> None:
    if not may_inspect(visit.caller):
        raise Refusal("forbidden", "This view needs the right to chat, view sessions or deploy.")


def _surface(visit: PlaygroundRequest) -> dict[str, Any]:
    _require_inspection(visit)
    if not (project := visit.mount.project):
        return {}
    runs_commands = any(isinstance(tool, ProcessTool) for tool in project.tools.values())
    return _agent(visit) | {
        "skills": project.skills.values(),
        "runs_commands": runs_commands,
        "may_dispatch": get_config().dev and visit.may_chat,
    }


def _tools(visit: PlaygroundRequest) -> dict[str, Any]:
    if not visit.may_call_tools:
        _require_inspection(visit)
    context = _agent(visit)
    tools = context["info"]["tools"] if context["info"] else []
    # The author's own tools come first. A link may name a tool that has since been removed.
    tools = sorted(tools, key=lambda tool: tool["builtin"])
    named = [tool for tool in tools if tool["name"] == visit.address.tool]
    tool = next(iter(named or tools), None)
    return context | {
        "tools": tools,
        "tool": tool,
        "fields": tool and fields_of(tool["inputSchema"]),
    }


def _channels(visit: PlaygroundRequest) -> dict[str, Any]:
    _require_inspection(visit)
    context = _agent(visit, 0)
    routes = []
    for channel in context["info"]["channels"] if context["info"] else []:
        for route in channel["routes"]:
            route["url"] = f"{channel['id']}{route['path']}".rstrip("/")
            route["name"] = f"{route['method']} {route['url']}"
            routes.append(route | {"channel": channel})
    named = [route for route in routes if route["name"] == visit.address.route]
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
    "agent": Tab("Agent", _surface),
}


def tabs_for(visit: PlaygroundRequest) -> dict[str, Tab]:
    project, inspects = visit.mount.project, may_inspect(visit.caller)
    shown = {
        "tools": inspects or visit.may_call_tools,
        "channels": inspects and project and (project.channels or project.hooks),
        "agent": inspects,
        "evals": visit.caller.can("view_evals"),
    }
    return {name: tab for name, tab in TABS.items() if shown.get(name, True)}


def find_tab(name: str) -> Tab:
    if name not in TABS:
        raise Refusal("not_found", f"There is no view {name!r}. The views are: {', '.join(TABS)}.")
    return TABS[name]
