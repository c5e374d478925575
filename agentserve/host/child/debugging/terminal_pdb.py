"""pdb, on a connection of its own to the server, since the host's loop may be what has stopped.

There is one connection for each stop. It sends a line with the agent's slug, and then a line of
JSON for each text to show. The server answers each prompt with the line that was typed.
"""

import io
import json
import pdb
import socket
from contextlib import suppress
from types import FrameType
from typing import IO, Any, cast

from agentserve.harness.calls.time_limits import paused

_CALLERS_OF_AUTHORS = ("agentserve.harness.calls.", "agentserve.agent_files.")


class TerminalPdb(pdb.Pdb):
    def __init__(self, slug: str, address: str) -> None:
        self._slug, self._address, self._terminal = slug, address, _Terminal()
        stream = cast(IO[str], self._terminal)
        super().__init__(stdin=stream, stdout=stream, nosigint=True)

    def interaction(self, frame: FrameType | None, traceback: Any) -> None:
        if frame and frame.f_globals.get("__name__", "").startswith(_CALLERS_OF_AUTHORS):
            return self.set_continue()  # A step has left the author's function.
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as lines:
            with suppress(OSError):  # The first prompt then gets no answer.
                connection.connect(self._address)
                connection.sendall(f"{self._slug}\n".encode())
            self._terminal.connection, self._terminal.lines = connection, lines
            with paused(self._slug):
                super().interaction(frame, traceback)
            with suppress(OSError):
                self._terminal.show(prompt=False)


class _Terminal(io.StringIO):
    connection: socket.socket
    lines: IO[bytes]

    def show(self, *, prompt: bool) -> None:
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        self.connection.sendall(json.dumps([text, prompt]).encode() + b"\n")

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        with suppress(OSError):
            self.show(prompt=True)
            if line := self.lines.readline():
                return str(json.loads(line))
        return "continue\n"  # The server has lost its terminal.
