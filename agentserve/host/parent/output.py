"""Puts what a host logs and prints into the server's log, at a rate that the server can bear."""

import asyncio
import codecs
import logging
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from agentserve.host import callbacks
from agentserve.host.notices import Frame
from agentserve.host.parent.printing import Printer
from agentserve.host.parent.status import HostStatus
from agentserve.masking import maskers
from agentserve.text.long_text import cut
from agentserve.text.sanitize import clean

logger = logging.getLogger("agentserve.hosts")

LINES_A_SECOND = 500
_LINES_AT_ONCE = 10_000
_CHARS_A_LINE = 1000
_KEPT_CHARS = 2**15
_CRASH, _STALL = "Fatal Python error: ", "Timeout (0:"
_DUMP_SECONDS = 0.1
_DESCRIPTORS = -1  # In place of a call's id, for what is written past `sys.stdout`.
_BLOCKED = (
    "The agent's event loop was blocked for over a second in %s. Its other calls wait meanwhile. "
    "Put blocking work in a plain def, or await asyncio.to_thread."
)
_FRAME = re.compile(r'^  File "(.{1,1000})", line (\d{1,9}) in (.{1,200})$', re.MULTILINE)


class HostOutput:
    """`on_blocked` is told the place of code that has kept the GIL, and so the loop."""

    def __init__(self, root: Path, on_blocked: Callable[[str], None]) -> None:
        self._root, self._on_blocked = root, on_blocked
        self._allowance, self._counted_at = float(_LINES_AT_ONCE), time.monotonic()
        self._dropped = 0
        self._latest = ""
        self._awaits_dump = False
        # By the call's id, which is 0 for what belongs to no open call, and then by stream.
        self._printers: dict[int, dict[str, Printer]] = {}
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def said(self, said: callbacks.Logged | callbacks.Printed, call: int) -> None:
        if isinstance(said, callbacks.Printed):
            return self._printer(call, said.stream).write(_cut(said.text), flush=said.flush)
        extra = {name[:100]: _cut(value) for name, value in list(said.extra.items())[:100]}
        text, trace, stack = map(_cut, (said.message, said.traceback, said.stack))
        if not self._allows(len(text) + len(trace) + len(stack) + len(str(extra))):
            return None
        own = {"name": said.logger[:200], "levelno": said.level, "msg": text, "args": ()}
        own |= {"levelname": logging.getLevelName(said.level), "exc_text": trace or None}
        record = logging.makeLogRecord(own | {"stack_info": stack or None})
        vars(record).update(extra | vars(record))
        logging.getLogger().handle(record)

    def written(self, data: bytes) -> None:
        """What a library or a child process writes past `sys.stdout`, and Python's own dumps."""
        text = self._decoder.decode(data)
        self._latest = (self._latest + text)[-_KEPT_CHARS:]
        if _STALL in self._latest and not self._awaits_dump:
            self._awaits_dump = True
            asyncio.get_running_loop().call_later(_DUMP_SECONDS, self._read_stall)
        self._printer(_DESCRIPTORS, "stderr").write(text, flush=True)

    def end_call(self, call: int) -> None:
        for printer in self._printers.pop(call, {}).values():
            printer.close()

    def close(self) -> None:
        for call in list(self._printers):
            self.end_call(call)

    def blocked(self, status: HostStatus, place: str) -> None:
        status.blocked_in, status.blocked_at = maskers.mask(clean(place)), time.time()
        status.blocks += 1
        if self._allows(0):
            logger.warning(_BLOCKED, place)

    def crash_place(self) -> str:
        """Where the thread was that crashed, if that was in the agent's own code."""
        _, found, dump = self._latest.rpartition(_CRASH)
        current = dump.partition("Current thread")[2].partition("\n\n")[0]
        return self.place(_frames(current)) if found else ""

    def place(self, stack: Sequence[Frame]) -> str:
        """Name the innermost frame that is in one of the agent's files."""
        for frame in stack:
            if (file := Path(frame.file[:1000])).is_relative_to(self._root):
                name, file = frame.function[:200], file.relative_to(self._root)
                return f"{name} ({file}, line {frame.line})"
        return ""

    def _read_stall(self) -> None:
        threads = self._latest.rpartition(_STALL)[2].split("\n\n")
        self._latest, self._awaits_dump = self._latest.replace(_STALL, ""), False
        *others, of_loop = [self.place(_frames(thread)) for thread in threads]
        # The dump does not say which thread has the GIL.
        if place := of_loop or " or ".join(sorted(set(filter(None, others)))[:3]):
            self._on_blocked(place)

    def _printer(self, call: int, stream: str) -> Printer:
        printers = self._printers.setdefault(call, {})
        if stream not in printers:
            printers[stream] = Printer(partial(self._print, stream))
        return printers[stream]

    def _print(self, name: str, text: str) -> None:
        if self._allows(len(text)):
            stream = getattr(sys, name)
            with suppress(OSError):  # Nobody reads the server's output, which must not end a host.
                stream.write(text.encode(stream.encoding, "replace").decode(stream.encoding))
                stream.flush()

    def _allows(self, chars: int) -> bool:
        now = time.monotonic()
        earned = (now - self._counted_at) * LINES_A_SECOND
        self._allowance, self._counted_at = min(self._allowance + earned, _LINES_AT_ONCE), now
        if self._allowance > 0:
            self._allowance -= 1 + chars // _CHARS_A_LINE
            return True
        if not self._dropped:
            asyncio.get_running_loop().call_later(1, self._note_dropped)
        self._dropped += 1
        return False

    def _note_dropped(self) -> None:
        text = "The agent's process logs or prints too fast, so %d lines were dropped."
        logger.warning(text, self._dropped)
        self._dropped = 0


def _cut(value: Any) -> Any:
    return cut(value, maskers.everything.mask) if isinstance(value, str) else value


def _frames(dump: str) -> list[Frame]:
    return [Frame(file, int(line), name) for file, line, name in _FRAME.findall(dump)]
