"""Who may call a channel's routes. A policy opens those routes and nothing else."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from agentserve.sdk.channels.requests import Request
from agentserve.sdk.validation.names import SECRET_NAME

Algorithm = Literal["sha1", "sha256", "sha512"]
Encoding = Literal["hex", "base64"]


@dataclass(frozen=True, kw_only=True)
class Auth:
    """A policy that admits everyone. Subclasses check a header against the secret they name."""

    kind = "public"
    secret: str | None = None
    header: str | None = None
    principal: str | None = None

    def __post_init__(self) -> None:
        if self.secret is not None and not SECRET_NAME.fullmatch(self.secret):
            raise ValueError("secret takes a secret's name, such as TICKETS_SECRET, not its value")

    def admits(self, request: Request, secrets: Mapping[str, str]) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class _Bearer(Auth):
    kind = "bearer"
    secret: str
    header: str

    def admits(self, request: Request, secrets: Mapping[str, str]) -> bool:
        sent = request.headers.get(self.header, "").strip()
        scheme, _, token = sent.partition(" ")
        sent = token.strip() if scheme.lower() == "bearer" else sent
        return _same(sent, secrets[self.secret].strip())


@dataclass(frozen=True, kw_only=True)
class _Hmac(Auth):
    kind = "hmac"
    secret: str
    header: str
    algorithm: Algorithm
    encoding: Encoding

    def admits(self, request: Request, secrets: Mapping[str, str]) -> bool:
        sent = request.headers.get(self.header, "")
        secret = secrets[self.secret]
        # Some senders sign before they compress, and some after.
        return any(
            signature_matches(secret, body, sent, self.algorithm, self.encoding)
            for body in dict.fromkeys((request.raw_body, request.body))
        )


POLICIES = {policy.kind: policy for policy in (Auth, _Bearer, _Hmac)}


def public(*, principal: str | None = None) -> Auth:
    """Admit anyone who can reach the server."""
    return Auth(principal=principal)


def bearer_auth(
    secret: str, *, header: str = "Authorization", principal: str | None = None
) -> Auth:
    """Admit whoever sends the value of the secret of this name, with or without `Bearer`."""
    return _Bearer(secret=secret, header=header, principal=principal)


def hmac_auth(
    secret: str,
    header: str = "X-Signature",
    *,
    algorithm: Algorithm = "sha256",
    encoding: Encoding = "hex",
    principal: str | None = None,
) -> Auth:
    """Admit a request whose header has the body's HMAC, under the secret of this name."""
    if algorithm not in ("sha1", "sha256", "sha512"):
        raise ValueError(f"algorithm must be sha1, sha256 or sha512, not {algorithm!r}")
    if encoding not in ("hex", "base64"):
        raise ValueError(f"encoding must be hex or base64, not {encoding!r}")
    return _Hmac(
        secret=secret, header=header, algorithm=algorithm, encoding=encoding, principal=principal
    )


def signature_matches(
    secret: str, body: bytes, sent: str, algorithm: Algorithm = "sha256", encoding: Encoding = "hex"
) -> bool:
    digest = hmac.digest(secret.encode(), body, algorithm)
    sent = sent.strip().removeprefix(f"{algorithm}=")
    if encoding == "hex":
        return _same(sent.lower(), digest.hex())
    return _same(sent, base64.b64encode(digest).decode())


def _same(sent: str, expected: str) -> bool:
    """Compare hashes, so that the time taken gives away neither content nor length."""
    first, second = (hashlib.sha256(each.encode(errors="replace")) for each in (sent, expected))
    return bool(sent) and hmac.compare_digest(first.digest(), second.digest())
