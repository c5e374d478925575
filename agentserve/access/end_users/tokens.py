"""The tokens that this server gives end users. They are signed, and stored nowhere."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.core import signing

from agentserve.access.people import without_token_name
from agentserve.sdk.principals import user_of
from agentserve.sdk.users import User
from agentserve.web.errors import Refusal

PREFIX = "asu_"
MAX_NAME_CHARS = 200

# A colon, the default, is not allowed in a WebSocket's subprotocol.
_SIGNER: dict[str, Any] = {"salt": "agentserve.end_users", "sep": "."}


@dataclass(frozen=True)
class Identity:
    """What a valid token says."""

    agent: str
    principal: str
    user: User | None
    expires_at: float
    issued_at: float | None
    made_by: str = ""


def issue(
    agent: str,
    principal: str,
    expires_at: int,
    name: str | None = None,
    claims: Any = None,
    made_by: str = "",
) -> str:
    content = [agent, principal, time.time(), expires_at, name, claims or {}]
    if made_by:
        content.append(without_token_name(made_by))  # The holder can read their token.
    return PREFIX + signing.Signer(**_SIGNER).sign_object(content)


def read(value: str) -> Identity:
    said = _verify(value)
    require_unexpired(said.expires_at)
    return said


@lru_cache(maxsize=1024)
def _verify(value: str) -> Identity:
    try:
        content = signing.Signer(**_SIGNER).unsign_object(value.removeprefix(PREFIX))
    except (signing.BadSignature, UnicodeError):
        raise unknown_token() from None
    agent, principal, issued_at, expires_at, name, claims, *made_by = content
    user = user_of(principal)
    user = user and User(user.id, name, claims)
    return Identity(agent, principal, user, expires_at, issued_at, *made_by)


def require_unexpired(expires_at: float) -> None:
    if time.time() >= expires_at:
        raise Refusal("unauthenticated", "The token has expired. Ask for a new one.")


def unknown_token() -> Refusal:
    return Refusal("unauthenticated", "The token is not known to this server.")
