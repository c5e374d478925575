"""Tells the server where the host's event loop is blocked."""

import faulthandler
import sys
import threading
import time
import traceback

from agentserve.host.child.debugging import breakpoints
from agentserve.host.child.server_link import ServerLink
from agentserve.host.notices import Blocked, Frame

BLOCKED_SECONDS = 1.0
_CHECK_SECONDS = 0.25
_STDERR = 2


def start(server: ServerLink) -> None:
    """Call it on the loop's thread."""
    watched = (server, threading.get_ident())
    thread = threading.Thread(target=_watch, args=watched, name="watchdog", daemon=True)
    vars(thread)["pydev_do_not_trace"] = True  # Or debugpy would suspend it with the others.
    thread.start()


def _watch(server: ServerLink, loop_thread: int) -> None:
    while True:
        answered = threading.Event()
        server.loop.call_soon_threadsafe(answered.set)
        if not _wait(answered):
            innermost = sys._current_frames().get(loop_thread)
            if (
                innermost
                and not answered.is_set()
                and not breakpoints.stopped_in_last(BLOCKED_SECONDS)
            ):
                frames = traceback.walk_stack(innermost)
                stack = [Frame(f.f_code.co_filename, n or 0, f.f_code.co_name) for f, n in frames]
                server.notify(Blocked(stack[:200]))
            del innermost  # It would keep the function's variables.
            while not _wait(answered):
                pass
        time.sleep(_CHECK_SECONDS)


def _wait(answered: threading.Event) -> bool:
    # Code that keeps the GIL stops this thread too. The server then reads this dump instead.
    faulthandler.dump_traceback_later(3 * BLOCKED_SECONDS, file=_STDERR)
    return answered.wait(BLOCKED_SECONDS)
