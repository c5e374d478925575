"""The ASGI application. `agentserve serve` runs it on daphne; any server with lifespan will do."""

import re
from contextlib import AsyncExitStack

from agentserve import bootstrap

bootstrap.prepare()

# ruff: noqa: E402 (models can be imported only once Django is set up)
from django.conf import settings

from agentserve.access import job_tokens
from agentserve.access.end_users import middleware as end_users
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.server import health, node
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import DjangoBridge, Receive, Scope, Send, send_response
from agentserve.web.static import static_files
from channels_app.mcp.endpoint import serve_mcp
from channels_app.streams import HttpStream, WebSocketStream

_STREAM = re.compile(r"(?:/(?P<slug>[^/]+))?/v1/session/(?P<sessionId>[^/]+)/(?P<kind>stream|ws)")
_MCP = re.compile(r"(?:/(?P<slug>[^/]+))?/v1/mcp")
_CONSUMERS = {("GET", "stream"): HttpStream, ("websocket", "ws"): WebSocketStream}

_django = DjangoBridge()


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        return await _lifespan(receive, send)
    # No name holds a NUL, and PostgreSQL refuses even to look for one.
    path = scope["path"].replace("\x00", "\ufffd")
    if not path.startswith("/admin/"):
        path = path.rstrip("/") or "/"
    scope = scope | {"path": path}
    if path in health.PATHS and scope["type"] == "http":
        return await health.answer(scope, send)
    if not (get_config().requests or path == "/metrics" or _is_from_a_job(scope)):
        return await _reject(scope, send)
    await end_users.serve(_route, scope, receive, send)


async def _route(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"]
    if route := _STREAM.fullmatch(path):
        consumer = _CONSUMERS.get((scope.get("method") or scope["type"], route["kind"]))
        if consumer and (slug := _slug(route)):
            return await consumer(slug, route["sessionId"])(scope, receive, send)
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})
    if (route := _MCP.fullmatch(path)) and (slug := _slug(route)):
        return await serve_mcp(slug, scope, receive, send)
    handler = static_files(_django) if path.startswith(settings.STATIC_URL) else _django
    await handler(scope, receive, send)


def _is_from_a_job(scope: Scope) -> bool:
    return job_tokens.is_sent(dict(scope["headers"]).get(b"authorization", b"").decode("latin1"))


async def _reject(scope: Scope, send: Send) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})
    refusal = Refusal("not_found", "This is a worker. Send requests to a node that runs `serve`.")
    response = refusal.response()
    await send_response(send, response, response.content, head_only=scope["method"] == "HEAD")


def _slug(route: re.Match[str]) -> str | None:
    """Return the agent that a path is for, unless the path is the other mode's."""
    if get_config().mode == "single":
        return None if route["slug"] else next(iter(catalog.mounts))
    return route["slug"]


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    async with AsyncExitStack() as stack:
        try:
            origin = f"http://{get_config().host}:{get_config().port}"
            await stack.enter_async_context(node.running(origin))
        except Exception as error:
            # A server takes a bare exception for a lack of lifespan, and would serve all the same.
            return await send({"type": "lifespan.startup.failed", "message": str(error)})
        await send({"type": "lifespan.startup.complete"})
        await receive()
    await send({"type": "lifespan.shutdown.complete"})
