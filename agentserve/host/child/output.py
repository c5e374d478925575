"""Sends a host's log records, and what it prints, to the server's log."""

import io
import logging
import sys
import threading
import traceback
from typing import Any, Literal, TextIO

from agentserve.host.callbacks import Logged, Printed
from agentserve.host.child.server_link import ServerLink, current_call
from agentserve.text.long_text import READ_CHARS

_OWN_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def forward(server: ServerLink) -> None:
    sys.stdout = _Stream(server, "stdout", sys.stdout)
    sys.stderr = _Stream(server, "stderr", sys.stderr)
    logging.captureWarnings(True)
    logging.getLogger().addHandler(_LogHandler(server))
    logging.getLogger("agentserve").setLevel(logging.INFO)


class _LogHandler(logging.Handler):
    def __init__(self, server: ServerLink) -> None:
        super().__init__()
        self._server = server

    def emit(self, record: logging.LogRecord) -> None:
        try:
            error = record.exc_info and record.exc_info[1]
            trace = "".join(traceback.format_exception(error)).rstrip() if error else ""
            extra = {
                str(name): value
                if isinstance(value, int | float | None)
                else str(value)[:READ_CHARS]
                for name, value in vars(record).items()
                if name not in _OWN_ATTRIBUTES
            }
            text, trace = record.getMessage()[:READ_CHARS], trace[:READ_CHARS]
            stack = (record.stack_info or "")[:READ_CHARS]
            self._server.notify(Logged(record.name, record.levelno, text, trace, stack, extra))
        except Exception:
            self.handleError(record)


class _Stream(io.TextIOBase):
    """Joins small writes. The server makes lines of them, for each call apart."""

    encoding, errors = "utf-8", "replace"

    def __init__(self, server: ServerLink, name: Literal["stdout", "stderr"], real: TextIO) -> None:
        self._server, self._name, self._real = server, name, real
        # Unbuffered, since a host is killed and so flushes nothing at its end.
        self.buffer = open(real.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        self._unsent: dict[int, list[str]] = {}
        self._lock = threading.RLock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def fileno(self) -> int:
        return self._real.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        with self._lock:
            unsent = self._unsent.setdefault(current_call.get(), [])
            unsent.append(text)
            if "\n" in text:
                self._send()
            elif len(unsent) == 1:  # This runs with the call's variables, and before its answer.
                self._server.loop.call_soon_threadsafe(self._send)
        return len(text)

    def flush(self) -> None:
        self._send(flush=True)

    def _send(self, *, flush: bool = False) -> None:
        with self._lock:
            text = "".join(self._unsent.pop(current_call.get(), ()))
            if len(text) > READ_CHARS:
                text = text[:READ_CHARS] + "\n"
            if text or flush:
                self._server.notify(Printed(self._name, text, flush))
