"""Speaks Streamable HTTP through the MCP SDK, to clients of both protocol generations.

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
from agentserve.config import get_config
from agentserve.text.error_hints import hint
from agentserve.web.bridge import Receive, Send
from agentserve.web.errors import as_refusal
from agentserve.web.json import read_body
from agentserve.web.pool import in_pool
from channels_app.mcp.request import McpRequest
from channels_app.mcp.schemas import Report
from channels_app.mcp.tools import OFFERS, EndpointTool
from channels_app.mcp.turn_wait import Subject, wait_for_report


async def answer(visit: McpRequest, receive: Receive, send: Send) -> None:
    name, description = _introduce(visit)
    server: Server[Any] = Server(
        visit.mount.slug,
        version=__version__,
        title=name,
        instructions=description,
        get_tool_input_schema=lambda name: None,  # No input is mirrored in a header.
        on_list_tools=partial(_list_tools, visit),
        on_call_tool=partial(_call_tool, visit),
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
        await manager.handle_request(visit.scope, receive, send_promptly)  # type: ignore[arg-type]


def _introduce(visit: McpRequest) -> tuple[str, str | None]:
    slug, project = visit.mount.slug, visit.mount.project
    return (project.agent.name or slug, project.agent.description) if project else (slug, None)


async def _list_tools(
    visit: McpRequest, ctx: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    name, description = _introduce(visit)
    words = {"agent": f"the agent {name}", "about": f"\n\n{description}" if description else ""}
    tools = [
        types.Tool(
            name=tool_name,
            description=offer.description.format(**words),
            input_schema=_schema(offer.takes),
            output_schema=_schema(Report),
            annotations=types.ToolAnnotations(read_only_hint=offer.read_only),
        )
        for tool_name, offer in OFFERS.items()
    ]
    return types.ListToolsResult(tools=tools)


async def _call_tool(
    visit: McpRequest, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    offer, steps = OFFERS.get(params.name), count(1)
    if offer is None:
        name = params.name[:128]
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}; {hint(name, OFFERS)}")

    async def progress(text: str) -> None:
        await ctx.session.report_progress(next(steps), message=text)

    subject = None
    try:
        subject = await in_pool(_run, offer, visit, params.arguments or {})
        report = await wait_for_report(visit, subject, progress)
    except Exception as error:
        # With the id, a caller whose message was stored can check on it and need not repeat it.
        known = {"sessionId": subject.session_id} if subject else {}
        envelope = json.dumps(as_refusal(error).envelope() | known)
        return types.CallToolResult(content=[types.TextContent(text=envelope)], is_error=True)
    return types.CallToolResult(
        content=[types.TextContent(text=report.model_dump_json(exclude_defaults=True))],
        structured_content=report.model_dump(mode="json"),
        is_error=report.status == "failed" and params.name != "stop_session",
    )


def _run(offer: EndpointTool, visit: McpRequest, arguments: dict[str, Any]) -> Subject:
    return offer.run(visit, read_body(offer.takes, json.dumps(arguments).encode()))


@cache
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema()
