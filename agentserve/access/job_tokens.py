"""Signed tokens with which the server's own jobs call its API in somebody's name."""

import time

from django.core import signing

from agentserve.web.errors import Refusal

PREFIX = "asj_"
_SALT = "agentserve.passes"


def issue(principal: str, agent: str, seconds: float) -> str:
    """The token reaches every session and generation of one agent, and is stored nowhere."""
    return PREFIX + signing.dumps([principal, agent, time.time() + seconds], salt=_SALT)


def is_sent(authorization: str) -> bool:
    """Say whether an `Authorization` header holds a valid job token."""
    try:
        return bool(read(authorization.removeprefix("Bearer ")))
    except Refusal:
        return False


def read(value: str) -> tuple[str, str]:
    """Return a job token's principal and agent."""
    try:
        principal, agent, until = signing.loads(value.removeprefix(PREFIX), salt=_SALT)
    except signing.BadSignature:
        raise Refusal("unauthenticated", "The token is not known to this server.") from None
    if time.time() > until:
        raise Refusal("unauthenticated", "The token has expired.")
    return principal, agent
