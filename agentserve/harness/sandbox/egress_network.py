"""Prepares a confined process's empty network, and then becomes the bubblewrap that confines it.

It runs in a new network namespace with the right to configure it. The sockets that it opens there
go to `egress_proxy`, which is outside and so can reach the listed hosts.
"""

import ctypes
import fcntl
import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from agentserve.harness.sandbox.egress_rules import split_port

_SIOCSIFADDR, _SIOCSIFNETMASK = 0x8916, 0x891C
_IP_FREEBIND = 15
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4
# The package's own __init__ imports the whole SDK, which is slow and takes memory.
_WITHOUT_THE_SDK = """\
import runpy, sys, types
sys.modules["agentserve"] = package = types.ModuleType("agentserve")
package.__path__ = [sys.argv.pop(1)]
runpy.run_module("agentserve.harness.sandbox." + sys.argv.pop(1), run_name="__main__")
"""


def module_command(name: str) -> list[str]:
    """The command that runs a module of this folder with only the standard library."""
    return [
        sys.executable,
        "-I",
        "-S",
        "-c",
        _WITHOUT_THE_SDK,
        str(Path(__file__).parents[2]),
        name,
    ]


def forwarded(domains: Sequence[str]) -> list[tuple[str, int]]:
    return [(host, port) for host, port in map(split_port, dict.fromkeys(domains)) if port]


def proxy_address(domains: Sequence[str]) -> tuple[str, int]:
    taken = {port for _, port in forwarded(domains)}
    return "127.0.0.1", next(port for port in count(3128) if port not in taken)


def _addresses(hosts: Sequence[str]) -> dict[str, str]:
    """Each name gets a loopback address of its own, so that two can have the same port."""
    spare = (str(ipaddress.ip_address("127.77.0.1") + number) for number in count())
    addresses = {}
    for host in hosts:
        try:
            addresses[host] = str(ipaddress.ip_address(host))
        except ValueError:
            addresses[host] = next(spare)
    return addresses


def _add_to_loopback(address: str, number: int) -> None:
    parsed = ipaddress.ip_address(address)
    if parsed.is_loopback:
        return
    if parsed.version == 6:
        with socket.socket(socket.AF_INET6) as control:
            request = struct.pack("16sIi", parsed.packed, 128, socket.if_nametoindex("lo"))
            fcntl.ioctl(control, _SIOCSIFADDR, request)
        return
    with socket.socket() as control:
        for action, value in ((_SIOCSIFADDR, parsed.packed), (_SIOCSIFNETMASK, b"\xff" * 4)):
            request = struct.pack("16sH2x4s16x", b"lo:%d" % number, socket.AF_INET, value)
            fcntl.ioctl(control, action, request)


def _listen(address: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    if ":" in address:  # A new IPv6 address takes a moment to become usable.
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)
    listener.bind((address, port))
    listener.listen(socket.SOMAXCONN)
    return listener


def main(channel: str, listed: str, bwrap: str, *arguments: str) -> None:
    domains = listed.split()
    targets = forwarded(domains)
    addresses = _addresses([host for host, _ in targets])
    for number, address in enumerate(addresses.values()):
        _add_to_loopback(address, number)
    with socket.socket(fileno=int(channel)) as proxy:
        for place in (proxy_address(domains), *((addresses[h], port) for h, port in targets)):
            with _listen(*place) as listener:
                socket.send_fds(proxy, [b"."], [listener.fileno()])
    names = {"localhost": "127.0.0.1", "sandbox": "127.0.0.1"} | addresses
    hosts, writing = os.pipe()
    os.write(writing, "".join(f"{a} {name}\n" for name, a in names.items() if a != name).encode())
    os.set_inheritable(hosts, True)
    # bubblewrap refuses to start with capabilities.
    ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    os.execv(bwrap, [bwrap, "--ro-bind-data", str(hosts), "/etc/hosts", *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
