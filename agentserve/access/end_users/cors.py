"""CORS for an agent's `origins`, on the routes that end users may call.

It is no Django middleware, because streams and the MCP endpoint pass through none.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from django.urls import Resolver404, resolve

from agentserve.access.end_users.routes import open_methods
from agentserve.catalog import catalog
from agentserve.config import get_config

Headers = list[tuple[bytes, bytes]]

_SESSION_ID = re.compile("/v1/session/[^/]+")
_VARY = (b"vary", b"Origin")
# Not X-Agent-User, since a token that may send it does not belong in a browser.
_ALLOWED = (
    b"Authorization, Content-Type, Idempotency-Key, Last-Event-ID, Cache-Control, "
    b"MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name, traceparent, tracestate, "
    # The `openai` package sends the rest.
    b"X-Chat-Id, User-Agent, X-Stainless-Arch, X-Stainless-Helper-Method, X-Stainless-Lang, "
    b"X-Stainless-OS, X-Stainless-Package-Version, X-Stainless-Retry-Count, X-Stainless-Runtime, "
    b"X-Stainless-Runtime-Version, X-Stainless-Timeout"
)
_EXPOSED = b"Retry-After, WWW-Authenticate, Content-Disposition, X-Session-Id, X-Should-Retry"


def slug_in(path: str) -> str:
    if get_config().mode == "single":
        return next(iter(catalog.mounts), "")
    return "" if path.startswith("/v1/") else path[1:].partition("/")[0]


def origins_of(slug: str) -> Sequence[str]:
    """A preflight at the server's root names no agent, so any agent's origin passes it.

    The request that follows is held to the origins of the agent that it names.
    """
    if not slug:
        return [origin for each in list(catalog.mounts) if each for origin in origins_of(each)]
    mount = catalog.mounts.get(slug)
    return mount.project.agent.origins if mount and mount.project else ()


def response_headers(path: str, origin: str) -> Headers:
    """Credentials are never allowed, so a browser reads no answer to a request with cookies."""
    if not (origins := origins_of(slug_in(path))):
        return []
    if origin not in origins or not _methods(path):
        return [_VARY]
    allow = (b"access-control-allow-origin", origin.encode())
    return [_VARY, allow, (b"access-control-expose-headers", _EXPOSED)]


def preflight_headers(path: str, origin: str) -> Headers:
    """Return nothing unless the origin may call the route."""
    if origin not in origins_of(slug_in(path)) or not (methods := _methods(path)):
        return []
    return [
        _VARY,
        (b"access-control-allow-origin", origin.encode()),
        (b"access-control-allow-methods", ", ".join(methods).encode()),
        (b"access-control-allow-headers", _ALLOWED),
        (b"access-control-max-age", b"600"),
    ]


def _methods(path: str) -> list[str]:
    """Resolving a path is slow, and all sessions have the same routes."""
    return _resolved(_SESSION_ID.sub("/v1/session/-", path, count=1))


@lru_cache(maxsize=256)
def _resolved(path: str) -> list[str]:
    if path == f"{catalog.prefix(slug_in(path))}/v1/mcp":
        return ["POST"]
    try:
        return open_methods(resolve(path).func)
    except Resolver404:
        return []
