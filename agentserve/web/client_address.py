"""The address that a request came from, read through the trusted proxies."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.http import HttpRequest

from agentserve.config import get_config

Address = IPv4Address | IPv6Address

_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


def client_address(request: HttpRequest) -> Address | None:
    """Each proxy appends its peer, so all to the left of the first stranger could be made up."""
    proxies = get_config().trusted_proxies
    address = _parse(request.META.get("REMOTE_ADDR", ""))
    hops = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
    while address and hops and any(address in network for network in proxies):
        if not (before := _parse(hops.pop())):
            break
        address = before
    return address


def _parse(text: str) -> Address | None:
    with_port = _WITH_PORT.fullmatch(text := text.strip())
    try:
        address = ip_address(with_port[1] or with_port[2] if with_port else text)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
