"""Signs a connection in and out, for the admin and for the command line.

Whoever calls this only carries the browser's way there and back. Tokens never leave the database.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import anyio
from django.db import transaction
from django.utils import timezone

from agentserve.access import audit
from agentserve.connections import actions
from agentserve.connections.models import SharedConnection, SignIn
from agentserve.connections.registry import DeclaredConnections, registry, shared_remote
from agentserve.connections.store import DatabaseOAuthStore
from agentserve.harness.mcp_client.remote import ConnectionFailure, ServerConfig, ToolListing
from agentserve.loader import Project
from agentserve.masking.maskers import mask
from agentserve.text.error_hints import hint
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

if TYPE_CHECKING:
    from mcp.client.oauth import AuthorizationRequest, UserAuth

T = TypeVar("T")

logger = logging.getLogger("agentserve.connections")


def own_remotes(project: Project) -> Iterator[ServerConfig]:
    yield from DeclaredConnections(project).remotes().values()
    for subagent in project.subagents.values():
        yield from own_remotes(subagent)


def find_remote(project: Project, name: str) -> ServerConfig:
    rows = [row for row in SharedConnection.objects.all() if project.slug in row.agents]
    remotes = [r for r in (*own_remotes(project), *map(shared_remote, rows)) if r.connection.oauth]
    if found := next((remote for remote in remotes if remote.name == name), None):
        return found
    advice = hint(name, [remote.name for remote in remotes])
    raise Refusal("not_found", f"{project.slug} has no OAuth connection {name!r}; {advice}")


def loopback_uri(port: int) -> str:
    """The SDK fills the hash in, so that one issuer's answer cannot pass for another's."""
    return f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"


def start(remote: ServerConfig, redirect_uri: str, visitor: str) -> "AuthorizationRequest":
    """Return where to send the browser. Only the same `visitor` can finish."""
    return _with_auth(
        remote, lambda auth: auth.start_authorization(session_id=visitor, redirect_uri=redirect_uri)
    )


def finish(remote: ServerConfig, callback_url: str, visitor: str, actor: str) -> None:
    done = _with_auth(
        remote, lambda auth: auth.finish_authorization(callback_url, session_id=visitor)
    )
    if done.repeated:
        return
    fields = {"url": remote.connection.url, "by": actor, "at": timezone.now()}
    with transaction.atomic():
        SignIn.objects.update_or_create(owner=remote.owner, name=remote.name, defaults=fields)
        _record(actor, "connection.sign_in", remote)


def sign_out(remote: ServerConfig, actor: str) -> bool:
    """Delete the tokens, and say whether their issuer revoked them too."""
    try:
        revoked = _with_auth(remote, lambda auth: auth.delete_tokens())
    except Refusal:
        revoked = False
    with transaction.atomic():
        actions.forget_tokens(owner=remote.owner, name=remote.name)
        _record(actor, "connection.sign_out", remote)
    return revoked


def test_connection(remote: ServerConfig) -> ToolListing:
    from agentserve.harness.mcp_client.session import McpSession

    async def listing() -> ToolListing:
        session, store = McpSession(remote), DatabaseOAuthStore(remote.owner, remote.name)
        with anyio.fail_after(remote.connection.connect_timeout):
            async with session.opened(store, logger, lambda: None, lambda: None):
                return await session.list_tools()

    try:
        return asyncio.run(listing())
    except TimeoutError:
        late = f"It has not answered in {remote.connection.connect_timeout:g} s."
        raise Refusal("unavailable", late) from None
    except ConnectionFailure as fault:
        raise Refusal("unavailable", str(fault)) from None


def _record(actor: str, action: str, remote: ServerConfig) -> None:
    audit.record(actor, action, remote.owner, name=remote.name, place=remote.connection.place)
    transaction.on_commit(registry.refresh)


def _with_auth(remote: ServerConfig, step: Callable[["UserAuth"], Awaitable[T]]) -> T:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

    from agentserve.harness.mcp_client.oauth import auth_for

    async def run() -> T:
        return await step(auth_for(remote, DatabaseOAuthStore(remote.owner, remote.name)))

    try:
        return asyncio.run(run())
    except PreRegistrationRequiredError as error:
        message = (
            f"{error.issuer} does not register clients by itself. Register one there with the "
            f"redirect URI {error.redirect_uri}, and give the connection its client id and issuer."
        )
    except OAuthError as error:
        message = f"The sign-in to {remote.name} failed: {error}. {error.description or ''}"
    except (ConnectionFailure, ValueError) as error:
        message = f"The sign-in to {remote.name} failed: {error}"
    raise Refusal("conflict", mask(clean(message)).strip()[:1000])
