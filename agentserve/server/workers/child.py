"""One worker's process, as the supervisor sees it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentserve import logs
from agentserve.config import get_config
from agentserve.server.workers.wire import VARIABLE, Assignment, Status, Wire

_METRICS_SECONDS = 3


class Child:
    def __init__(self, number: int, process: asyncio.subprocess.Process, wire: Wire) -> None:
        self.number, self.process, self.wire = number, process, wire
        self.status: Status | None = None
        self.given = 0
        """How many connections it has ever been sent."""
        self.silent_seconds = 0.0
        self.started = asyncio.Event()
        """Set once it is ready, or has ended."""
        self.left = asyncio.Event()
        """Set once it takes no more connections."""
        self._metrics: Any = None
        self._reported = asyncio.Event()

    def __str__(self) -> str:
        return f"Worker {self.number} (process {self.process.pid})"

    @property
    def connections(self) -> int:
        """Those that it last reported, and those that had not reached it by then."""
        assert self.status
        return self.status["connections"] + self.given - self.status["received"]

    async def follow(self, on_message: Callable[["Child", str, Any], None]) -> None:
        """Read its messages until it has ended."""
        async for kind, payload in self.wire.messages():
            if kind == "status":
                self.status, self.silent_seconds = payload, 0
                self.started.set()
            elif kind == "leaving":
                self.left.set()
            elif kind == "metrics":
                self._metrics = payload
                self._reported.set()
            else:
                on_message(self, kind, payload)
        self.left.set()
        await self.process.wait()
        self.started.set()

    async def metrics(self) -> Any:
        """Return None if it does not answer in time."""
        self._reported.clear()
        self.wire.send("report")
        with suppress(TimeoutError):
            async with asyncio.timeout(_METRICS_SECONDS):
                await self._reported.wait()
            return self._metrics
        return None

    def stop(self) -> None:
        # Not a signal if it can be helped: it may have had one too, and a second ends it at once.
        if self.status:
            self.wire.send("stop")
        else:
            self.signal(signal.SIGTERM)

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            self.process.send_signal(number)

    def describe_exit(self) -> str:
        status = self.process.returncode or 0
        return f"signal {-status}" if status < 0 else f"status {status}"


async def spawn(
    number: int, url: str, slot: int | None, *, is_first: bool, may_migrate: bool
) -> Child:
    """Start a new interpreter, which reads the code and the agents as they are now."""
    (connections, their_connections), (messages, their_messages) = (
        socket.socketpair(),
        socket.socketpair(),
    )
    assignment = Assignment(
        connections=their_connections.fileno(),
        messages=their_messages.fileno(),
        url=url,
        slot=slot,
        is_first=is_first,
        may_migrate=may_migrate,
    )
    variables = {
        VARIABLE: json.dumps(assignment),
        logs.WORKER_VARIABLE: str(number),
        "AGENTSERVE_STATE_ROOT": str(get_config().state),
        "AGENTSERVE_EXIT_WITH_STDIN": "0",
    }
    with their_connections, their_messages:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "agentserve", "serve"),
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            pass_fds=(their_connections.fileno(), their_messages.fileno()),
            start_new_session=True,  # Ctrl-C and a terminal's SIGHUP are for the supervisor.
        )
    return Child(number, process, await Wire.open(connections, messages))
