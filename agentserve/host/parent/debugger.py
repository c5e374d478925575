"""Lends the terminal that runs `dev` to the hosts that stop at a breakpoint, one at a time.

`agentserve.host.child.debugging.terminal_pdb` is the other end.
"""

import json
import os
import select
import socket
import tempfile
import termios
import threading
from contextlib import suppress
from functools import cache

from agentserve.config import get_config
from agentserve.harness.calls.time_limits import paused
from agentserve.masking import maskers

_INPUT = 0
_in_use = threading.Lock()


@cache
def terminal_address() -> str | None:
    """The socket that a debugger connects to. There is one only under `dev` in a terminal."""
    if not (get_config().dev and os.isatty(_INPUT)):
        return None
    folder = tempfile.TemporaryDirectory(prefix="agentserve-")
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address := f"{folder.name}/debugger")
    except OSError:  # The temporary folder's path is too long for a socket.
        listener.close()
        return None
    listener.listen()

    def accept() -> None:
        with folder, listener:
            while True:
                threading.Thread(target=_serve, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accept, name="debugger", daemon=True).start()
    return address


def _serve(host: socket.socket) -> None:
    with host, host.makefile("rb") as lines, suppress(OSError, ValueError, termios.error):
        slug = lines.readline().decode().strip()
        with paused(slug), _in_use:
            if os.tcgetpgrp(_INPUT) != os.getpgrp():
                return  # Reading would stop a server that runs in the background.
            for line in lines:
                text, is_prompt = json.loads(line)
                _show(text)
                if is_prompt:
                    host.sendall(json.dumps(_typed_line(host)).encode() + b"\n")


def _show(text: str) -> None:
    # To the terminal itself, since the server's output may go to a file, or be JSON.
    with os.fdopen(os.open(os.ttyname(_INPUT), os.O_WRONLY | os.O_NOCTTY), "wb") as terminal:
        terminal.write(maskers.everything.mask(text).encode(errors="replace"))


def _typed_line(host: socket.socket) -> str:
    """It is empty after Ctrl-D."""
    if host.fileno() in select.select([_INPUT, host.fileno()], [], [])[0]:
        _show("\nThe agent's process has ended.\n")
        termios.tcflush(_INPUT, termios.TCIFLUSH)
        raise ConnectionError
    return os.read(_INPUT, 2**16).decode(errors="replace")
