"""Runs a bubblewrap command whose only network is an HTTP proxy and some forwarded ports.

The process forks. The child is the proxy, and the parent becomes the command, so whoever started
it can wait for it and kill it as usual. The proxy ends when the command does.
"""

import ctypes
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from agentserve.harness.sandbox import egress_network
from agentserve.harness.sandbox.egress_rules import refusal

_PR_SET_PDEATHSIG = 1
_CONNECT_SECONDS = 30
_CHUNK_BYTES = 2**16
_HOP_HEADERS = (b"proxy-", b"connection:", b"keep-alive:")
_NEW_NETWORK = (
    *("--unshare-user", "--unshare-net", "--uid", "1000", "--gid", "1000", "--die-with-parent"),
    *("--cap-drop", "ALL", "--cap-add", "CAP_NET_ADMIN", "--cap-add", "CAP_NET_BIND_SERVICE"),
    *("--dev-bind", "/", "/"),
)


class _Refused(Exception):
    """Its arguments are an HTTP status and the reason."""


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK_BYTES):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _relay(client: socket.socket, remote: socket.socket) -> None:
    remote.settimeout(None)
    for each in (client, remote):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sending = threading.Thread(target=_copy, args=(client, remote), daemon=True)
    sending.start()
    _copy(remote, client)
    sending.join()


def _read_head(client: socket.socket) -> tuple[list[bytes], bytes]:
    """The lines of a request's head, and what has come after it."""
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) > _CHUNK_BYTES or not (chunk := client.recv(_CHUNK_BYTES)):
            raise _Refused(400, "The request's head is too long or incomplete.")
        received += chunk
    head, _, rest = received.partition(b"\r\n\r\n")
    return head.split(b"\r\n"), rest


def _proxy(client: socket.socket, domains: Sequence[str]) -> None:
    (first, *headers), rest = _read_head(client)
    try:
        method, target, version = first.decode("ascii").split(" ")
        url = urlsplit(f"http://{target}" if method == "CONNECT" else target)
        host, port = url.hostname, url.port or 80
    except ValueError:
        host = None
    if not host or url.scheme != "http":
        raise _Refused(400, "This proxy takes CONNECT, and requests for http:// URLs.")
    if why := refusal(host, port, domains):
        raise _Refused(403, why)
    try:
        remote = socket.create_connection((host, port), _CONNECT_SECONDS)
    except (OSError, UnicodeError) as error:
        raise _Refused(502, f"Cannot connect to {host}:{port}: {error}") from None
    with remote:
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            remote.sendall(rest)
        else:
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
            # The client's next request may be for another host, so it needs a new connection.
            head = [f"{method} {path} {version}".encode(), *kept, b"Connection: close"]
            remote.sendall(b"\r\n".join(head) + b"\r\n\r\n" + rest)
        _relay(client, remote)


def _serve(client: socket.socket, target: tuple[str, int] | None, domains: Sequence[str]) -> None:
    with client, suppress(OSError):
        if target:
            with socket.create_connection(target, _CONNECT_SECONDS) as remote:
                _relay(client, remote)
            return
        try:
            _proxy(client, domains)
        except _Refused as refused:
            status, why = refused.args
            # Of a refused CONNECT, clients show only the status line.
            head = f"HTTP/1.1 {status} {why}\r\nConnection: close\r\nContent-Length: {len(why)}"
            client.sendall(f"{head}\r\n\r\n{why}".encode("ascii", "replace"))


def _accept(channel: socket.socket, domains: Sequence[str]) -> None:
    targets = {}
    for target in (None, *egress_network.forwarded(domains)):
        for descriptor in socket.recv_fds(channel, 1, 1)[1]:
            targets[socket.socket(fileno=descriptor)] = target
    while targets:
        for listener in select.select(targets, [], [])[0]:
            with suppress(OSError, RuntimeError):  # Out of descriptors or threads, for now.
                arguments = listener.accept()[0], targets[listener], domains
                threading.Thread(target=_serve, args=arguments, daemon=True).start()


def _close_all_but(kept: int) -> None:
    """A copy of the command's pipes or sockets here would hide that it has closed them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/proc/self/fd")} - {nothing, kept}:  # noqa: PTH208
        os.dup2(nothing, descriptor)


def main(listed: str, bwrap: str, *arguments: str) -> None:
    outside, inside = socket.socketpair()
    command = os.getpid()
    if os.fork() == 0:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            _close_all_but(outside.fileno())
            if os.getppid() == command:
                _accept(outside, listed.split())
        finally:
            os._exit(0)
    inside.set_inheritable(True)
    prepare = [*egress_network.module_command("egress_network"), str(inside.fileno())]
    os.execv(bwrap, [bwrap, *_NEW_NETWORK, *prepare, listed, bwrap, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
