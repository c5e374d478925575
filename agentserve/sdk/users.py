"""The person who sent a turn, and how an agent's end users prove who they are."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import StrictBool, field_validator, model_validator

from agentserve.sdk.options import Options
from agentserve.sdk.validation.names import SECRET_NAME
from agentserve.text.sanitize import Text

_MIN_SECRET_BYTES = 32
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {("http", "80"), ("https", "443")}


@dataclass(frozen=True, slots=True)
class User:
    """`ctx.user`. Only a customer's `id` is bare; any other has a prefix, as in `slack:U024`."""

    id: str
    name: str | None = None
    claims: Mapping[str, Any] = field(default_factory=dict, hash=False)


class Users(Options):
    """The ways in for end users, beside those that a token with the scope `users` gives."""

    secret: str | None = None
    """The name of the secret that signs the team's own HS256 tokens."""
    issuer: str | None = None
    """An OpenID Connect provider, whose keys are found by discovery."""
    audience: Text | None = None
    """The `aud` of the issuer's tokens."""
    visitors: StrictBool = False
    """Anyone may get a token from `POST /v1/visitors`."""

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, value: str | None) -> str | None:
        if value is not None and not SECRET_NAME.fullmatch(value):
            raise ValueError(
                "must be the name of a secret in capitals, such as SHOP_SIGNING_KEY, "
                "not the key itself"
            )
        return value

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, value: str | None) -> str | None:
        if value is not None and (not is_secure_url(value) or re.search(r"[?#\s]", value)):
            raise ValueError("must be an https:// address with no query, as in the tokens' iss")
        return value

    @model_validator(mode="after")
    def _check_ways_in(self) -> Self:
        if bool(self.issuer) != bool(self.audience):
            raise ValueError("give issuer and audience together, or any app's token would pass")
        if not (self.secret or self.issuer or self.visitors):
            raise ValueError("give secret, issuer with audience, or visitors; or drop users")
        return self


def secret_fault(value: str) -> str | None:
    """Say what is wrong with a signing secret. Whoever has one token can guess at a short one."""
    if len(value.encode(errors="replace")) >= _MIN_SECRET_BYTES:
        return None
    return f"is shorter than {_MIN_SECRET_BYTES} bytes" if value else "is not set"


def is_secure_url(text: str) -> bool:
    """Keys that came over plain HTTP could be anyone's, unless they never left this machine."""
    with suppress(ValueError):
        url = urlsplit(text)
        if not url.hostname or url.username is not None or url.port == 0:
            return False
        if url.scheme == "http":
            return url.hostname == "localhost" or ip_address(url.hostname).is_loopback
        return url.scheme == "https"
    return False


def web_origin(text: str) -> str:
    """Spell an origin as a browser sends it."""
    if not (found := _ORIGIN.fullmatch(text.strip().lower())):
        raise ValueError(
            f"{text!r} is not an origin; write https://shop.example or http://localhost:5173, "
            "in ASCII (xn--) and with no path or wildcard"
        )
    scheme, host, port = found.groups()
    return f"{scheme}://{host}" + (
        f":{port}" if port and (scheme, port) not in _DEFAULT_PORTS else ""
    )
