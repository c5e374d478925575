"""Sends a host's log records, and what it prints, to the server's log."""

import io
import logging
import sys
import threading
import traceback
from typing import Literal, TextIO

from agentserve.host.callbacks import Logged, Printed
from agentserve.host.child.server_link import ServerLink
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
            trace = (
                "".join(traceback.format_exception(error)).rstrip()[:READ_CHARS] if error else ""
            )
            extra = {
                name: value if isinstance(value, int | float | None) else str(value)[:READ_CHARS]
                for name, value in vars(record).items()
                if name not in _OWN_ATTRIBUTES
            }
            text = record.getMessage()[:READ_CHARS]
            self._server.notify(Logged(record.name, record.levelno, text, trace, extra))
        except Exception:
            self.handleError(record)


class _Unsent(threading.local):
    text = ""


class _Stream(io.TextIOBase):
    """Sends whole lines, so that those of two calls do not mix."""

    encoding = "utf-8"

    def __init__(self, server: ServerLink, name: Literal["stdout", "stderr"], real: TextIO) -> None:
        self._server, self._name, self.buffer = server, name, real.buffer
        self._real = real  # Collecting it would close the buffer.
        self._unsent = _Unsent()

    def fileno(self) -> int:
        return self.buffer.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        lines, newline, self._unsent.text = (self._unsent.text + text).rpartition("\n")
        if newline:
            self._send(lines + newline)
        return len(text)

    def flush(self) -> None:
        text, self._unsent.text = self._unsent.text, ""
        self._send(text)
        self.buffer.flush()

    def _send(self, text: str) -> None:
        if len(text) > READ_CHARS:
            text = text[:READ_CHARS] + "\n"
        if text:
            self._server.notify(Printed(self._name, text))
