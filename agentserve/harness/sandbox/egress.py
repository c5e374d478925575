"""Restricts an agent's outgoing requests to the hosts in its `egress_domains`."""

from collections.abc import Awaitable, Callable, Sequence
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import httpx

from agentserve.harness.sandbox.egress_rules import refusal


class EgressError(httpx.RequestError):
    """A request was refused before any lookup or connection. Trying again cannot help."""


def check_url(url: str, domains: Sequence[str] | None) -> None:
    """Raise EgressError unless an agent with these `egress_domains` may reach an ASCII `url`."""
    if domains is None:
        return
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    if why := refusal(parts.hostname or "", port, domains):
        raise EgressError(why)


def check_request(request: Any, domains: Sequence[str] | None) -> None:
    check_url(f"{request.url.scheme}://{request.url.netloc.decode('ascii')}", domains)


def request_hook(domains: Sequence[str] | None) -> Callable[[Any], Awaitable[None]]:
    """A `request` event hook for any httpx-style client, which runs it on each redirect too."""

    async def check(request: Any) -> None:
        try:
            check_request(request, domains)
        except EgressError as error:
            error.request = request
            raise

    return check


class ToolClients:
    """The clients behind `ctx.http`. Agents that may reach the same hosts share one."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str, ...] | None, httpx.AsyncClient] = {}

    def get(self, domains: Sequence[str] | None) -> httpx.AsyncClient:
        key = None if domains is None else tuple(domains)
        if key not in self._clients:
            self._clients[key] = httpx.AsyncClient(
                # All sessions share the client, so it must not carry one's cookies to another.
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                timeout=30,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
                event_hooks={"request": [] if key is None else [request_hook(key)]},
            )
        return self._clients[key]

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()
