"""Whether a request is from this machine, and whether that alone still admits it."""

import hmac
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.models import AbstractUser
from django.http import HttpRequest

from agentserve.access import local_token
from agentserve.access.models import FirstCredential, Token
from agentserve.config import get_config
from agentserve.web import sql

_FORWARDING = ("HTTP_X_FORWARDED", "HTTP_FORWARDED", "HTTP_VIA", "HTTP_X_REAL_IP", "HTTP_CF_")


def is_allowed() -> bool:
    """Whether the settings let a loopback caller in at all, with the local token or without."""
    config = get_config()
    return not (config.bearer_token or config.public_url)


def is_trusted() -> bool:
    """Whether a direct loopback caller needs no credential."""
    return is_allowed() and (get_config().dev or not _has_had_a_credential())


def is_local_token(value: str | None) -> bool:
    if not (value and value.startswith(local_token.PREFIX)):
        return False
    kept = local_token.read(get_config().state) or ""
    return hmac.compare_digest(value.encode(errors="replace"), kept.encode())


def not_direct_loopback(request: HttpRequest) -> str:
    """Say why a request may come from beyond this machine; nothing if it cannot."""
    if not _is_loopback(request.META.get("REMOTE_ADDR", "")):
        return "it does not come from this machine"
    if getattr(request, "scope", {}).get("http_version", "1.1") != "1.1":
        return "it is not HTTP/1.1, as from a proxy"
    if any(name.startswith(_FORWARDING) for name in request.META):
        return "it passed through a proxy"
    with suppress(ValueError):
        if _is_loopback(urlsplit("//" + request.META.get("HTTP_HOST", "")).hostname or ""):
            return ""
    return "its Host is not a loopback name"


def end_trust(instance: Token | AbstractUser, **signal: Any) -> None:
    """Note a saved token or staff login. The user of `--dev` has no password, and is neither."""
    if isinstance(instance, Token) or (instance.is_staff and instance.has_usable_password()):
        FirstCredential.objects.bulk_create([FirstCredential(pk=1)], ignore_conflicts=True)


def _has_had_a_credential() -> bool:
    """Each request with no credential asks, and the ORM takes five times as long as the query."""
    return bool(sql.query("SELECT 1 FROM deployments_firstcredential WHERE id = 1"))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    return host == "localhost"
