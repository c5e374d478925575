"""The ways in which a server is told to stop."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable

from agentserve.config import get_config


def on_stop(stop: Callable[[], object], at_once: Callable[[], None] = lambda: None) -> None:
    """Call `stop` at the first signal. A second calls `at_once`, and ends the process."""
    loop = asyncio.get_running_loop()

    def on_signal(number: int) -> None:
        loop.add_signal_handler(number, on_second_signal, number)
        stop()

    def on_second_signal(number: int) -> None:
        at_once()
        os._exit(128 + number)  # This is as safe as any crash.

    def watch_stdin() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        loop.call_soon_threadsafe(stop)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal, number)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        loop.add_signal_handler(signal.SIGHUP, stop)
    if get_config().exit_with_stdin:
        threading.Thread(target=watch_stdin, name="stdin", daemon=True).start()
