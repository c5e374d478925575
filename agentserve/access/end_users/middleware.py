"""ASGI middleware for end users: CORS, a WebSocket's token, and the keys that a token needs."""

from collections.abc import Mapping
from typing import Any

from agentserve.access.end_users import cors, jwts
from agentserve.web.pooled_handler import Application, Receive, Scope, Send

SUBPROTOCOL = "agentserve"
_BEARER = "bearer."


async def serve(application: Application, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        scope, send = _with_token(scope), _accepting(scope, send)
    path, headers = scope["path"], dict(scope["headers"])
    if scope["type"] == "http":
        origin = headers.get(b"origin", b"").decode("latin1")
        is_preflight = scope["method"] == "OPTIONS" and b"access-control-request-method" in headers
        if is_preflight and (allowing := cors.preflight_headers(path, origin)):
            await send({"type": "http.response.start", "status": 204, "headers": allowing})
            return await send({"type": "http.response.body"})
        if not is_preflight and (added := cors.response_headers(path, origin)):
            send = _adding(added, send)
    sent = headers.get(b"x-agent-alias-token") or headers.get(b"authorization", b"")[7:]
    await jwts.fetch_key(cors.slug_in(path), sent.decode("latin1").strip())
    await application(scope, receive, send)


def _with_token(scope: Scope) -> Scope:
    """A browser's WebSocket can set no header but its subprotocols, and a URL ends up in logs."""
    for offered in scope.get("subprotocols", ()):
        if offered.startswith(_BEARER):
            header = b"authorization", f"Bearer {offered.removeprefix(_BEARER)}".encode()
            others = [each for each in scope["headers"] if each[0] != b"authorization"]
            return scope | {"headers": [*others, header]}
    return scope


def _accepting(scope: Scope, send: Send) -> Send:
    """A browser drops a connection on which none of its subprotocols was chosen."""
    if SUBPROTOCOL not in scope.get("subprotocols", ()):
        return send

    async def choose(message: Mapping[str, Any]) -> None:
        is_accept = message["type"] == "websocket.accept"
        await send({**message, "subprotocol": SUBPROTOCOL} if is_accept else message)

    return choose


def _adding(headers: cors.Headers, send: Send) -> Send:
    async def add(message: Mapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message.get("headers", ()), *headers]}
        await send(message)

    return add
