"""`parent.py DESCRIPTOR MODULE...` imports the modules, and forks a command for each request.

A request is a message with the command's three streams and a socket. On that socket the command's
id is reported, and later its exit status. This program ends when `DESCRIPTOR` closes.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import time
from importlib import import_module


def serve(requests):
    """Returns only in the process of a command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.send(b"\n")
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 2**20, 4)
        if not message:
            os._exit(0)
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return start_command(json.loads(message), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def start_command(asked, report, *streams):
    if pid := os.fork():
        try:
            for stream in streams:
                os.close(stream)
            watch(pid, report)
        finally:
            os._exit(0)
    if asked["new_session"]:
        os.setsid()
    os.write(report, b"%d" % os.getpid())
    os.close(report)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(asked["cwd"])
    os.environ.clear()
    os.environ.update(asked["env"])
    time.tzset()
    sys.argv[1:] = asked["arguments"]


def watch(pid, report):
    """Like any child, the command keeps its id until the test has taken its status."""
    end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    os.write(report, b"%d" % (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))
    os.read(report, 1)
    os.waitpid(pid, 0)


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[2:]:
        import_module(name)
    gc.freeze()
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
    runpy.run_module("agentserve", run_name="__main__", alter_sys=True)
