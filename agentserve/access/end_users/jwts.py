"""Verifies the JWTs that a team signs itself, or that its OpenID Connect provider does."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from agentserve.access.end_users import issuer_keys
from agentserve.access.end_users.tokens import (
    MAX_NAME_CHARS,
    Identity,
    require_unexpired,
    unknown_token,
)
from agentserve.catalog import catalog
from agentserve.loader import Project
from agentserve.sdk.principals import person
from agentserve.sdk.users import User, secret_fault
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

_MAX_CHARS = 16_000
_REMEMBERED = 1024
_ASYMMETRIC = (*(f"{kind}{n}" for kind in ("RS", "PS", "ES") for n in (256, 384, 512)), "EdDSA")
_ABOUT_THE_TOKEN = {"iss", "sub", "aud", "exp", "nbf", "iat", "jti"}
# The signer's clock may be ahead of ours. Expiry gets no such allowance.
_CLOCK_SKEW_SECONDS = 60


def is_jwt(value: str) -> bool:
    return value.startswith("ey") and value.count(".") == 2 and len(value) <= _MAX_CHARS


async def fetch_key(slug: str, value: str) -> None:
    """Get the issuer's keys on the event loop, so that `read` never waits in a request thread."""
    if not is_jwt(value):
        return
    with suppress(Refusal):
        if issuer := _issuer_of(slug) if slug else _known_issuer_in(value):
            algorithm, key_id = _header(value)
            if algorithm in _ASYMMETRIC:
                await issuer_keys.of(issuer).prepare(key_id)


def _issuer_of(slug: str) -> str | None:
    mount = catalog.mounts.get(slug)
    users = mount.project.agent.users if mount and mount.project else None
    return users.issuer if users else None


def _known_issuer_in(value: str) -> str | None:
    """At the server's root only the body names the agent, so the token picks among theirs."""
    import jwt

    try:
        claimed = jwt.decode(value, options={"verify_signature": False}).get("iss")
    except (jwt.PyJWTError, ValueError, RecursionError):
        return None
    return next(
        (each for each in map(_issuer_of, catalog.mounts) if each and each == claimed), None
    )


def read(slug: str, value: str) -> Identity:
    mount = catalog.mounts.get(slug)
    if mount and not mount.project:
        raise Refusal("unavailable", "The agent is not available. Try again later.")
    if not (mount and (project := mount.project) and (users := project.agent.users)):
        raise unknown_token()
    algorithm, key_id = _header(value)
    if users.secret and algorithm == "HS256":
        said = _verify(slug, value, _secret(project, users.secret), slug)
    elif users.issuer and algorithm in _ASYMMETRIC:
        key = issuer_keys.of(users.issuer).find(key_id, algorithm)
        said = _verify(slug, value, key, users.audience, users.issuer)
    else:
        raise _invalid("Its algorithm is not one that this agent accepts")
    require_unexpired(said.expires_at)
    return said


def _header(value: str) -> tuple[object, str | None]:
    return _read_header(value.partition(".")[0])


@lru_cache(maxsize=64)  # A signer's tokens all have the same one.
def _read_header(encoded: str) -> tuple[object, str | None]:
    import jwt

    try:
        header = jwt.get_unverified_header(f"{encoded}..")
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise _invalid("Its header cannot be read") from None
    return header.get("alg"), header.get("kid")


def _secret(project: Project, name: str) -> bytes:
    if fault := secret_fault(secret := project.env.get(name, "")):
        raise Refusal("unavailable", f"No token can be checked, as the secret {name} {fault}.")
    return secret.encode(errors="replace")


@lru_cache(maxsize=_REMEMBERED)
def _verify(
    slug: str,
    value: str,
    key: bytes | issuer_keys.Key,
    audience: str | None,
    issuer: str | None = None,
) -> Identity:
    """A token that passed with a key passes again, but for its expiry, which the caller checks."""
    import jwt

    try:
        claims = jwt.decode(
            value,
            key if isinstance(key, bytes) else key.public,
            algorithms=[str(_header(value)[0])],
            audience=audience,
            issuer=issuer,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "sub", "aud"], "enforce_minimum_key_length": True},
        )
    except jwt.ExpiredSignatureError:
        raise Refusal("unauthenticated", "The token has expired. Ask for a new one.") from None
    except jwt.PyJWTError as error:
        raise _invalid(str(error)[:200].rstrip(".")) from None
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise _invalid("It does not match the key, or a claim has the wrong type") from None
    return _identity(slug, claims)


def _identity(slug: str, claims: dict[str, Any]) -> Identity:
    try:
        principal = person(claims["sub"])
        expires_at = float(claims["exp"])
        issued_at = float(claims["iat"]) if "iat" in claims else None
    except (ValueError, OverflowError) as error:
        raise _invalid(str(error).rstrip(".")) from None
    rest = clean({name: claim for name, claim in claims.items() if name not in _ABOUT_THE_TOKEN})
    name = rest["name"][:MAX_NAME_CHARS] if isinstance(rest.get("name"), str) else None
    return Identity(slug, principal, User(claims["sub"], name, rest), expires_at, issued_at)


def _invalid(why: str) -> Refusal:
    return Refusal("unauthenticated", f"The token is not valid. {clean(why)}.")
