"""The ASGI endpoint: authenticates a caller, and only then imports the slow MCP SDK."""

import asyncio
import importlib
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

from agentserve.web.errors import as_refusal
from agentserve.web.json import check_json_size
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Receive, Scope, Send, receive_body, send_response
from channels_app.mcp.request import McpRequest
from channels_app.mcp.turn_wait import cut_waits_short

_LAST_ANSWER_SECONDS = 2
_answering: set[asyncio.Task[None]] = set()


async def serve_mcp(slug: str, scope: Scope, receive: Receive, send: Send) -> None:
    try:
        request = await in_pool(McpRequest.admitted, slug, scope)
        if (body := await receive_body(receive)) is None:
            return None
        await in_pool(check_json_size, body)  # The SDK would parse it on the event loop.
        protocol = await asyncio.shield(_protocol())
    except Exception as error:
        response = as_refusal(error).response()
        return await send_response(send, response, response.content, scope["method"] == "HEAD")
    answering = asyncio.create_task(protocol.answer(request, _starting_with(body, receive), send))
    _answering.add(answering)
    answering.add_done_callback(_answering.discard)
    await answering


async def answer_waiting_callers() -> None:
    """Before the server stops, give each the ids with which it can check on its work later."""
    cut_waits_short()
    if _answering:
        await asyncio.wait(_answering, timeout=_LAST_ANSWER_SECONDS)


def _starting_with(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def again() -> Mapping[str, Any]:
        return unread.pop() if unread else await receive()

    return again


@cache
def _protocol() -> asyncio.Future[ModuleType]:
    """The SDK takes a second to import, for which the loop and the request threads stay free."""
    loop = asyncio.get_running_loop()
    return loop.run_in_executor(None, importlib.import_module, "channels_app.mcp.protocol")
