"""Checks an entry of `egress_domains`, and writes it in one form."""

import ipaddress
import re
from contextlib import suppress

_DOMAIN = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")
_WITH_PORT = re.compile(r"([^:]+|\[.+\]):([0-9]{1,9})")


def egress_domain(text: str) -> str:
    if not (with_port := _WITH_PORT.fullmatch(text.strip())):
        return _host(text)
    host, port = _host(with_port[1]), int(with_port[2])
    if host.startswith("*.") or not 0 < port < 2**16:
        raise ValueError(f"{text!r} is not a host and port; write one such as db.example.com:5432")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _host(text: str) -> str:
    name = text.strip().lower().removesuffix(".")
    with suppress(ValueError):
        return str(ipaddress.ip_address(name.removeprefix("[").removesuffix("]")))
    if not _DOMAIN.fullmatch(name):
        raise ValueError(
            f"{text!r} is not a host; write api.example.com, *.example.com, an IP address "
            "or db.example.com:5432, in ASCII (xn--) and with no scheme or path"
        )
    return name
