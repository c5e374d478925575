"""The server's port, its limit on open files, and the file that says where it listens."""

import json
import os
import resource
import socket
from contextlib import suppress

from agentserve import state
from agentserve.config import StartError, get_config
from agentserve.harness.workspace.writes import replace_file

_OPEN_FILES = 65_536
_BACKLOG = 4096


def allow_many_files() -> None:
    """A streaming conversation takes two sockets, and the usual limit is 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (_OPEN_FILES, 10_240):  # macOS may refuse more, whatever its hard limit says.
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            if soft != resource.RLIM_INFINITY and soft < wanted:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def announce(url: str) -> None:
    record = {"url": url, "pid": os.getpid()}
    if get_config().database_url:
        record |= {"host": socket.gethostname(), "requests": get_config().requests}
    replace_file(state.address_file(), json.dumps(record).encode())
