"""Sets the SDK's OAuth client up for a connection.

It does discovery, registration, PKCE and the resource indicator. It keeps absolute expiry with the
tokens, and refreshes under a lock in the store, so all that it needs from us is a shared store.
"""

import ssl
from collections.abc import Sequence
from functools import cache

import httpx2
from mcp.client.oauth import (
    OAuthApp,
    OAuthError,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    UserAuth,
)

from agentserve.harness.mcp_client.remote import ServerConfig
from agentserve.harness.sandbox.egress import EgressError, check_request

# The SDK takes no empty user, and no slug starts with a hyphen.
SHARED = "-"


@cache
def certificates() -> ssl.SSLContext:
    """Each client would read them afresh, and hold every turn up meanwhile."""
    return httpx2.create_ssl_context()


def auth_for(remote: ServerConfig, store: OAuthStore) -> UserAuth:
    """Tokens are filed under the owner, the name and the exact URL, and sent nowhere else."""
    url, oauth = remote.connection.url, remote.connection.oauth
    assert url and oauth
    client = None
    if oauth.client_id and oauth.issuer:
        secret = oauth.client_secret and remote.fill(oauth.client_secret)
        client = RegisteredClient(
            issuer=oauth.issuer, client_id=oauth.client_id, client_secret=secret
        )
    settings = ServerSettings(client=client, issuer=oauth.issuer, scopes=oauth.scopes)
    # Many agents share an admin's tokens, and one's limits must not fail the refresh for all.
    domains = remote.egress_domains if remote.owner else None
    app = OAuthApp(
        "agentserve",
        store=store,
        server_settings={url: settings},
        http_client_factory=lambda: _client(domains),
    )
    return app.auth(url, user_id=remote.owner or SHARED, account=remote.name)


def _client(domains: Sequence[str] | None) -> httpx2.AsyncClient:
    async def check(request: httpx2.Request) -> None:
        try:
            check_request(request, domains)
        except EgressError as refusal:
            raise OAuthError(str(refusal)) from None

    return httpx2.AsyncClient(verify=certificates(), event_hooks={"request": [check]})
