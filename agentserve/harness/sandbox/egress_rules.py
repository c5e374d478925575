"""Matches hosts against `egress_domains`. The proxy imports it, so it needs no package."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress


def split_port(entry: str) -> tuple[str, int | None]:
    """An IPv6 address has a port only when it is in brackets."""
    host, _, port = entry.rpartition(":")
    if host and (":" not in host or host.endswith("]")):
        return host.strip("[]"), int(port)
    return entry, None


def refusal(host: str, port: int | None, domains: Sequence[str]) -> str:
    """Say why an ASCII `host` may not be reached on this port; nothing if it may."""
    name = host.lower().removesuffix(".")
    with suppress(ValueError):
        name = str(ipaddress.ip_address(name))
    for domain, only_port in map(split_port, domains):
        matches = name.endswith(domain[1:]) if domain.startswith("*.") else name == domain
        if matches and only_port in (None, port):
            return ""
    allowed = ", ".join(domains) or "no host"
    return f"This agent may not reach {host}. Its egress_domains allow {allowed}."
