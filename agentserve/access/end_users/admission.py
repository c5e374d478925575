"""Makes the caller for an end user, whichever way they came in."""

import re
from dataclasses import replace
from datetime import UTC
from urllib.parse import unquote_to_bytes

from agentserve.access.callers import Caller, Credential
from agentserve.access.end_users import jwts, tokens, visitors
from agentserve.access.end_users.user_data import Subject, being_erased
from agentserve.access.rights import END_USER_RIGHTS
from agentserve.access.tokens import is_shared_token
from agentserve.sdk import principals
from agentserve.sdk.users import User
from agentserve.web import sql
from agentserve.web.errors import Refusal

HEADER = "X-Agent-User"

# No encoder escapes a letter or a digit, so such a header is an id that its sender left unencoded.
_ESCAPED_ALPHANUMERIC = re.compile(r"%(3[0-9]|[46][1-9a-f]|[57][0-9a])", re.IGNORECASE)


def end_user_caller(
    agent: str,
    principal: str,
    user: User | None = None,
    credential: Credential | None = None,
    issued_at: float | None = None,
    sent_by: str = "",
) -> Caller:
    """It refuses a user who is blocked."""
    require_admitted(agent, principal, issued_at)
    user = user or principals.user_of(principal)
    credential = replace(credential or Credential(), end_user=(agent, principal))
    return Caller(principal, END_USER_RIGHTS, agent, credential, user, sent_by=sent_by)


def token_holder(slug: str, value: str) -> Caller | None:
    """Return the end user who has this token, or None if it is of another kind."""
    if value.startswith(tokens.PREFIX):
        said = tokens.read(value)
        if said.principal.startswith(principals.VISITOR) and not visitors.are_welcome(said.agent):
            raise Refusal("unauthenticated", "The agent no longer takes visitors. Sign in.")
    elif jwts.is_jwt(value) and not is_shared_token(value):
        said = jwts.read(slug, value)
    else:
        return None
    credential = Credential("user", expires_at=said.expires_at)
    return end_user_caller(
        said.agent, said.principal, said.user, credential, said.issued_at, said.made_by
    )


def acting_for(backend: Caller, slug: str, header: str) -> Caller:
    """Return the user whom a backend names in the header."""
    if not slug:
        raise Refusal("invalid_request", f"{HEADER}: Send it only to an agent's routes.")
    backend.require_reach(slug)
    if not (backend.can("chat") and backend.can("users")):
        raise Refusal("forbidden", f"{HEADER}: This needs a token with the scopes chat and users.")
    user = principal_in(header)
    return end_user_caller(slug, user, credential=backend.credential, sent_by=backend.principal)


def principal_in(header: str) -> str:
    try:
        # Django reads a header's bytes as Latin-1.
        user_id = unquote_to_bytes(header.encode("latin1")).decode()
        return principals.person(header if _ESCAPED_ALPHANUMERIC.search(header) else user_id)
    except UnicodeError:
        raise Refusal("invalid_request", f"{HEADER}: Percent-encode the id as UTF-8.") from None
    except ValueError as error:
        raise Refusal("invalid_request", f"{HEADER}: {error}") from None


def principal_for(user_id: str) -> str:
    """Return the principal of the customer or visitor whom a route's path names."""
    try:
        return principals.end_user(user_id)
    except ValueError as error:
        raise Refusal("invalid_request", str(error)) from None


def require_named(agent: str, principal: str) -> None:
    """For an end user whom a channel's own auth names."""
    try:
        require_admitted(agent, principals.checked_principal(principal))
    except ValueError as error:
        raise Refusal("invalid_request", str(error)) from None


def require_admitted(agent: str, principal: str, issued_at: float | None = None) -> None:
    """Each request of a user asks, and the ORM takes five times as long as the query."""
    [(blocked, signed_in, is_being_erased, erased_at)] = sql.query(
        "SELECT blocked, signed_in, e.principal, began_at FROM (SELECT 1) AS one "
        "LEFT JOIN deployments_enduser AS u ON u.agent = %s AND u.principal = %s "
        "LEFT JOIN deployments_erasure AS e ON digest = %s",
        *(agent, principal, Subject(agent, principal).digest),
    )
    if (
        erased_at
        and issued_at is not None
        and issued_at <= erased_at.replace(tzinfo=UTC).timestamp()
    ):
        raise Refusal("unauthenticated", "The token's user has been erased. Ask for a new token.")
    if is_being_erased:
        raise being_erased()
    if blocked:
        raise Refusal("forbidden", "This user is blocked.")
    if signed_in:
        raise Refusal("unauthenticated", "This visitor has signed in. Use the user's token.")
