"""The life of a host: it serves the server's calls until the socket closes."""

import asyncio
import faulthandler
import os
import socket
import sys
from typing import NoReturn

from agentserve.host.child import output
from agentserve.host.child.handlers import Handlers
from agentserve.host.child.server_link import ServerLink


def main(descriptor: int) -> NoReturn:
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    server = ServerLink(socket.socket(fileno=descriptor), loop)
    server.serve(Handlers(server).by_message)
    output.forward(server)
    while server.is_open:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # From a task that an author started.
            sys.excepthook(type(error), error, error.__traceback__)
    os._exit(0)  # A thread that an author started must not keep the process.
