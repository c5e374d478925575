"""Restricts an agent's outgoing requests to the hosts in its `egress_domains`."""

import ipaddress
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import httpx


class EgressError(httpx.RequestError):
    """A request was refused before any lookup or connection. Trying again cannot help."""


def check_host(host: str, domains: Sequence[str] | None) -> None:
    """Raise EgressError unless an agent with these `egress_domains` may reach an ASCII `host`."""
    if domains is None:
        return
    name = host.lower().removesuffix(".")
    with suppress(ValueError):
        name = str(ipaddress.ip_address(name))
    if not any(name.endswith(d[1:]) if d.startswith("*.") else name == d for d in domains):
        allowed = ", ".join(domains) or "no host"
        raise EgressError(f"This agent may not reach {host}. Its egress_domains allow {allowed}.")


def check_url(url: str, domains: Sequence[str] | None) -> None:
    check_host(urlsplit(url).hostname or "", domains)


def request_hook(domains: Sequence[str] | None) -> Callable[[Any], Awaitable[None]]:
    """A `request` event hook for any httpx-style client, which runs it on each redirect too."""

    async def check(request: Any) -> None:
        try:
            check_host(request.url.raw_host.decode("ascii"), domains)
        except EgressError as refusal:
            refusal.request = request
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
