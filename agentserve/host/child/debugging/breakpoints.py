"""Makes `breakpoint()` stop at a prompt in the server's terminal, or else log a line and go on."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

from agentserve.harness.calls.time_limits import seconds_since_pause

logger = logging.getLogger("agentserve.hosts")

_slug = ""


def stopped_in_last(seconds: float) -> bool:
    return seconds_since_pause(_slug) < seconds


def install(slug: str, terminal: str | None) -> None:
    """`terminal` is the address of the server's socket for debuggers, if it has one."""
    global _slug
    _slug = slug

    def stop(*args: Any, **kwargs: Any) -> None:
        frame = sys._getframe(1)
        if terminal and Path(terminal).exists():  # A confined host does not see it.
            from agentserve.host.child.debugging.terminal_pdb import TerminalPdb

            TerminalPdb(slug, terminal).set_trace(frame)
        else:
            text = "breakpoint() at %s:%d is skipped. It stops only under `dev` in a terminal."
            logger.warning(text, frame.f_code.co_filename, frame.f_lineno)

    if not os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook = stop
    if terminal:
        import pdb

        pdb.set_trace = stop
