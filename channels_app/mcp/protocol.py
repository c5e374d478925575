"""Serves Streamable HTTP through the MCP SDK, to clients of both protocol generations.

Each request gets a server of its own and the protocol has no session, so a client goes on across
a restart and with any node.
"""

import json
from collections.abc import Mapping
from functools import cache, partial
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel

from agentserve import __version__
from agentserve.access.end_users.inputs import MESSAGE_FIELDS, check_fields
from agentserve.access.end_users.request_limits import delay_refusal, open_stream
from agentserve.access.end_users.visibility import refusal_for
from agentserve.config import get_config
from agentserve.text.error_hints import hint
from agentserve.web.json import read_body
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Receive, Send
from channels_app.mcp.request import McpRequest
from channels_app.mcp.schemas import Report
from channels_app.mcp.tools import OFFERS, EndpointTool
from channels_app.mcp.turn_wait import WatchedTurn, wait_for_report


async def answer(request: McpRequest, receive: Receive, send: Send) -> None:
    name, description = _name_and_description(request)
    server: Server[Any] = Server(
        request.mount.slug,
        version=__version__,
        title=name,
        instructions=description,
        get_tool_input_schema=lambda name: None,  # No input is mirrored in a header.
        on_list_tools=partial(_list_tools, request),
        on_call_tool=partial(_call_tool, request),
    )

    async def send_promptly(message: Mapping[str, Any]) -> None:
        await send(message)
        # Daphne holds the headers back until the first write, and a client may time those.
        if b"text/event-stream" in dict(message.get("headers", ())).get(b"content-type", b""):
            await send({"type": "http.response.body", "body": b"", "more_body": True})

    # `admit` has checked Host and Origin, wherever trust rests on them.
    manager = StreamableHTTPSessionManager(
        server, stateless=True, max_request_body_size=get_config().max_body_bytes
    )
    async with manager.run():
        await manager.handle_request(request.scope, receive, send_promptly)  # type: ignore[arg-type]


def _name_and_description(request: McpRequest) -> tuple[str, str | None]:
    slug, project = request.mount.slug, request.mount.project
    return (project.agent.name or slug, project.agent.description) if project else (slug, None)


async def _list_tools(
    request: McpRequest,
    ctx: ServerRequestContext[Any],
    params: types.PaginatedRequestParams | None,
) -> types.ListToolsResult:
    name, description = _name_and_description(request)
    words = {"agent": f"the agent {name}", "about": f"\n\n{description}" if description else ""}
    tools = [
        types.Tool(
            name=tool_name,
            description=tool.description.format(**words),
            input_schema=(_end_user_schema if request.caller.is_end_user else _schema)(tool.takes),
            output_schema=_schema(Report),
            annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
        )
        for tool_name, tool in OFFERS.items()
    ]
    return types.ListToolsResult(tools=tools)


async def _call_tool(
    request: McpRequest, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    tool, steps = OFFERS.get(params.name), count(1)
    if tool is None:
        name = params.name[:128]
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}; {hint(name, OFFERS)}")

    async def progress(text: str) -> None:
        await ctx.session.report_progress(next(steps), message=text)

    watched = None
    try:
        # A call waits for its turn as a stream does. Counted first, a refused one sends nothing.
        with open_stream(request.caller):
            watched = await in_pool(_run, tool, request, params.arguments or {})
            report = await wait_for_report(request, watched, progress)
    except Exception as error:
        # With the id, a caller whose message was stored can check on it and need not repeat it.
        known = {"sessionId": watched.session_id} if watched else {}
        refusal = refusal_for(request.caller, error)
        await delay_refusal(request.caller, refusal.status)
        envelope = json.dumps(refusal.envelope() | known)
        return types.CallToolResult(content=[types.TextContent(text=envelope)], is_error=True)
    return types.CallToolResult(
        content=[types.TextContent(text=report.model_dump_json(exclude_defaults=True))],
        structured_content=report.model_dump(mode="json"),
        is_error=report.status == "failed" and params.name != "stop_session",
    )


def _run(tool: EndpointTool, request: McpRequest, arguments: dict[str, Any]) -> WatchedTurn:
    given = read_body(tool.takes, json.dumps(arguments).encode())
    check_fields(request.caller, given)
    return tool.run(request, given)


@cache
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()


def _end_user_schema(shape: type[BaseModel]) -> dict[str, Any]:
    """A model that is offered a field will use it, and be refused."""
    whole = {key: value for key, value in _schema(shape).items() if key != "$defs"}
    offered = {name: each for name, each in whole["properties"].items() if name in MESSAGE_FIELDS}
    return whole | {"properties": offered}
