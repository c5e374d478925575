"""Puts the pieces that a host prints together again, so that no secret is split past masking."""

from collections.abc import Callable
from contextvars import copy_context

from agentserve.config import get_config
from agentserve.masking import maskers
from agentserve.masking.masking_buffer import MaskingBuffer


class Printer:
    """One stream of one call. It writes whole lines, unless it is told to flush.

    `put` runs with the variables of the moment when this was made, which name the call's session.
    """

    def __init__(self, put: Callable[[str], None]) -> None:
        self._put, self._variables = put, copy_context()
        self._buffer = MaskingBuffer(maskers.everything)
        self._as_records = get_config().log_format == "json"

    def write(self, text: str, *, flush: bool) -> None:
        self._emit(self._buffer.feed(text, whole_lines=self._as_records or not flush))

    def close(self) -> None:
        self._emit(self._buffer.close())

    def _emit(self, text: str) -> None:
        if text:
            end = "\n" * (self._as_records and not text.endswith("\n"))
            self._variables.run(self._put, text + end)
