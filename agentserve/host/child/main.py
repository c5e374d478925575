"""The life of a host: it serves the server's calls until the socket closes."""

import asyncio
import faulthandler
import logging
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from agentserve.host.child import output
from agentserve.host.child.debugging import watchdog
from agentserve.host.child.handlers import Handlers
from agentserve.host.child.server_link import ServerLink

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main(descriptor: int) -> NoReturn:
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    server = ServerLink(socket.socket(fileno=descriptor), loop)
    server.serve(Handlers(server).by_message)
    output.forward(server)
    watchdog.start(server)
    # A service manager may signal all of the server's processes, and tools get a grace period.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: _after_fork(server))
    with suppress(OSError):  # With no memory left, Linux then kills a host before the server.
        Path("/proc/self/oom_score_adj").write_text("500")
    while server.is_open:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # From a task that an author started.
            sys.excepthook(type(error), error, error.__traceback__)
    os._exit(0)  # A thread that an author started must not keep the process.


def _after_fork(server: ServerLink) -> None:
    """A fork, such as a worker of `multiprocessing`, is an ordinary process."""
    server.leave_to_parent()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    logging.getLogger().handlers = [logging.StreamHandler()]
