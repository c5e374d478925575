"""Log lines as text or JSON, each with the ids of the session and turn that wrote it."""

import io
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType
from typing import TextIO

from agentserve.config import get_config
from agentserve.masking import maskers
from agentserve.masking.maskers import MaskedStream

WORKER_VARIABLE = "_AGENTSERVE_WORKER"
# Under `--workers`, the number of the worker that this process is, or whose job it runs.
worker = int(os.environ.get(WORKER_VARIABLE, 0))
_OF_PROCESS = {"worker": worker} if worker else {}

_bound: ContextVar[Mapping[str, str]] = ContextVar("log_fields", default=MappingProxyType({}))

# Controls other than tab and newline, other line breaks, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_OWN_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def bind(**fields: str) -> None:
    """Add fields to every line that the present task, and what it starts, logs.

    `agent` says whose work the task does, so it also chooses the secrets that the task masks.
    """
    if "agent" in fields:
        maskers.use(maskers.for_agent(fields["agent"]))
    _bound.set({**_bound.get(), **fields})


def log_without_django() -> None:
    """Log as Django's settings would have it, in a process that does not read them."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if get_config().log_format == "json" else TextFormatter())
    logging.getLogger().addHandler(handler)
    logging.getLogger("agentserve").setLevel(logging.INFO)


class TextFormatter(logging.Formatter):
    """Only a record's first line starts at the margin, so no text can pass for another record."""

    def format(self, record: logging.LogRecord) -> str:
        text = maskers.everything.mask(super().format(record))
        text = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
        return text.replace("\n", "\n  | ")

    def formatMessage(self, record: logging.LogRecord) -> str:
        named = _OF_PROCESS | fields_of(record)
        fields = " ".join(f"{name}={value}" for name, value in named.items())
        start = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname}"
        return f"{start} [{fields}] {record.message}" if fields else f"{start} {record.message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        elif record.exc_text:  # A host's record has only the text.
            line["traceback"] = record.exc_text
        named = _OF_PROCESS | fields_of(record)
        more = {name: value for name, value in named.items() if name not in line}
        return json.dumps(maskers.everything.mask(line | more))


def fields_of(record: logging.LogRecord) -> dict[str, object]:
    """A line's `extra`, which cannot replace the ids that are bound."""
    extra = {
        name: value if value is None or isinstance(value, int) else _scalar(value)
        for name, value in vars(record).items()
        if name not in _OWN_ATTRIBUTES
    }
    return extra | dict(_bound.get())


def _scalar(value: object) -> object:
    # JSON has no NaN and no infinity.
    return value if isinstance(value, float) and abs(value) < float("inf") else str(value)


@contextmanager
def capture_output() -> Iterator[None]:
    """Log warnings, and under JSON also what is printed, which would break the format."""
    logging.captureWarnings(True)
    before = sys.stdout, sys.stderr
    if get_config().log_format == "json":
        sys.stdout = _Printed(sys.stdout, "agentserve.stdout", logging.INFO)
        sys.stderr = _Printed(sys.stderr, "agentserve.stderr", logging.WARNING)
    else:
        sys.stdout, sys.stderr = MaskedStream(sys.stdout), MaskedStream(sys.stderr)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before


class _Pending(threading.local):
    text = ""
    logging = False


class _Printed(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, real: TextIO, logger: str, level: int) -> None:
        self.buffer = real.buffer
        self._logger = logging.getLogger(logger)
        self._level = level
        self._pending = _Pending()

    def fileno(self) -> int:
        return self.buffer.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        pending = self._pending
        # A handler that cannot write, as on a full disk, complains on this very stream.
        if not pending.logging:
            lines, _, pending.text = (pending.text + text).rpartition("\n")
            pending.logging = True
            try:
                if lines:
                    self._logger.log(self._level, "%s", lines)
            finally:
                pending.logging = False
        return len(text)
