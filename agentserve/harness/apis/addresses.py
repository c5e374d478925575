"""Decides which addresses an API's requests may go to."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from agentserve.harness.sandbox import egress_rules

_NAT64 = ip_network("64:ff9b::/96")
# The metadata services of clouds that are not at a link-local address.
_METADATA = frozenset(map(ip_address, ["fd00:ec2::254", "100.100.100.200", "168.63.129.16"]))


@dataclass(frozen=True)
class AddressRules:
    """None allows any host, in both lists."""

    private_hosts: Sequence[str] | None = None
    egress_domains: Sequence[str] | None = None

    def host_refusal(self, host: str, port: int) -> str:
        domains = self.egress_domains
        return "" if domains is None else egress_rules.refusal(host, port, domains)

    def address_refusal(self, host: str, port: int, address: str) -> str:
        """Say why `host` may not be reached at this address; nothing if it may."""
        found = _unwrapped(ip_address(address))
        if found.is_link_local or found.is_multicast or found in _METADATA:
            return f"{host} is a link-local, multicast or metadata address, which no API may use."
        site_local = isinstance(found, IPv6Address) and found.is_site_local
        is_public = found.is_global and not (found.is_reserved or site_local)
        allowed = self.private_hosts
        if is_public or allowed is None or not egress_rules.refusal(host, port, allowed):
            return ""
        return f"{host}:{port} is a private address, which needs an administrator's consent."


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """Several kinds of IPv6 address lead to the IPv4 address that they hold."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
