"""Runs a server as a child process, which ends with this one however that ends."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, StdioServerParameters, stdio_client

from agentserve.harness.mcp_client.remote import ServerConfig

# A server should end with its input. This also ends one that does not, after `kill -9` too, and
# whatever it started. The SDK makes the child the leader of a process group.
_WATCHED = """
(while kill -0 $PPID && kill -0 $$; do command -p sleep 1; done; kill -s KILL -- -$$) \
    >/dev/null 2>&1 &
exec "$@"
"""


@asynccontextmanager
async def stdio_transport(
    remote: ServerConfig, log: logging.Logger, stderr_tail: deque[str], on_exit: Callable[[], None]
) -> AsyncIterator[Any]:
    """The child gets the connection's `env`, and of the host's only `PATH`, `HOME` and the like."""
    words = remote.connection.command or []
    env = {name: remote.fill(text) for name, text in remote.connection.env.items()}
    if remote.confinement:
        launch = remote.confinement.launch(words, remote.folder or Path("/"), env)
        # The SDK adds the server's own values of these to what it is given.
        env = dict.fromkeys(DEFAULT_INHERITED_ENV_VARS, "") | dict(launch.env)
        words = list(launch.command)
    elif os.name == "posix":
        words = ["/bin/sh", "-c", _WATCHED, "sh", *words]
    server = StdioServerParameters(command=words[0], args=words[1:], env=env, cwd=remote.folder)

    def on_stderr(line: str) -> None:
        stderr_tail.append(line)
        log.info("%s: %s", remote.name, line)

    async with (
        _lines_to(on_stderr) as errors,
        stdio_client(server, errors) as (messages, requests),
        anyio.create_task_group() as relaying,
    ):
        forward, relayed = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            # The SDK would notice an exit only at the next call, whose outcome is then in doubt.
            with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await forward.send(message)
                on_exit()

        relaying.start_soon(relay)
        yield relayed, requests
        relaying.cancel_scope.cancel()


@asynccontextmanager
async def _lines_to(on_stderr: Callable[[str], None]) -> AsyncIterator[TextIO]:
    """A pipe for standard error, so that it is masked and kept with the agent's log."""
    reading, writing = os.pipe()
    lines = asyncio.StreamReader()

    async def listen() -> None:
        while not lines.at_eof():
            with suppress(ValueError):  # An overlong line is dropped: a cut could split a secret.
                if line := (await lines.readline()).decode(errors="replace").strip():
                    on_stderr(line)

    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "w") as sink:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), source
        )
        listening = asyncio.create_task(listen())
        with closing(pipe):
            try:
                yield sink
            finally:
                sink.close()
                await asyncio.wait([listening], timeout=0.5)
