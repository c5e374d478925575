"""Reaches a server over Streamable HTTP."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx2
from mcp.client.oauth import OAuthStore
from mcp.client.streamable_http import streamable_http_client

from agentserve.harness.mcp_client.oauth import auth_for, certificates
from agentserve.harness.mcp_client.remote import ConnectionFailure, ServerConfig
from agentserve.harness.sandbox.egress import EgressError, check_url
from agentserve.masking.maskers import Masker

T = TypeVar("T")

MAX_EVENT_BYTES = 32 * 2**20


class StatusError(httpx2.RequestError):
    """The SDK gives one message for most statuses, but hands on an error of this kind."""

    def __init__(self, response: httpx2.Response) -> None:
        said = " ".join(response.text[:10_000].split())
        super().__init__(said, request=response.request)
        self.status = response.status_code


class TokenMasker:
    """Masks the latest access tokens. The process's own masker would keep every one for good."""

    def __init__(self) -> None:
        self._latest: deque[tuple[str, Masker]] = deque(maxlen=3)

    async def see(self, request: httpx2.Request) -> None:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if all(token != known for known, _ in self._latest):
            masker = Masker()
            masker.register("OAUTH_TOKEN", token)
            self._latest.append((token, masker))

    def mask(self, value: T) -> T:
        for _, masker in self._latest:
            value = masker.mask(value)
        return value


@asynccontextmanager
async def http_transport(
    remote: ServerConfig, store: OAuthStore, tokens: TokenMasker
) -> AsyncIterator[Any]:
    url, oauth = remote.connection.url or "", remote.connection.oauth
    try:
        # Once is enough, since the SDK follows no redirect to another origin.
        check_url(url, remote.egress_domains)
    except EgressError as refusal:
        raise ConnectionFailure(str(refusal)) from None

    async def check(response: httpx2.Response) -> None:
        if _status_is_informative(response, with_oauth=oauth is not None):
            await response.aread()
            raise StatusError(response)

    async with (
        httpx2.AsyncClient(
            headers=_headers(remote),
            verify=certificates(),
            auth=auth_for(remote, store) if oauth else None,
            # A tool may be silent for as long as its own timeout allows.
            timeout=httpx2.Timeout(30, read=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            event_hooks={"request": [tokens.see] if oauth else [], "response": [check]},
        ) as client,
        streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def _headers(remote: ServerConfig) -> dict[str, str]:
    headers = {name: remote.fill(text).strip() for name, text in remote.connection.headers.items()}
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ConnectionFailure(
                f"The secret in the header {name} is not one line of ASCII. Set it again."
            )
    return headers


def _status_is_informative(response: httpx2.Response, *, with_oauth: bool) -> bool:
    request, status = response.request, response.status_code
    # An older server may refuse the opening question in any way, and then gets the older handshake.
    if request.method != "POST" or request.headers.get("Mcp-Method") == "server/discover":
        return False
    if status in (401, 403):
        return not with_oauth
    # Many servers answer 400, not 404, for a session that they have forgotten.
    return status == 429 or status > 500 or (status == 400 and "Mcp-Session-Id" in request.headers)
