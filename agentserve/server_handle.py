"""`agentserve.serve()`: a server in a child process, and the handle that controls it."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Any, Self

from agentserve.access import local_token
from agentserve.client import AgentClient, Connection, discover
from agentserve.config import Config, StartError, as_variable

_START_SECONDS = 120
_STOP_SECONDS = 60


class Server:
    """A running server. It stops on `close()`, and when this process ends in any way."""

    def __init__(
        self, process: subprocess.Popen[bytes], log: IO[bytes], state_root: Path, token: str | None
    ) -> None:
        self.process = process
        self.pid = process.pid
        self.state_root = state_root
        self.url = ""
        self._log = log
        self._final_log = ""
        self._token = token

    @property
    def token(self) -> str | None:
        """What to send as `Authorization: Bearer`: the shared token, or else the local one."""
        return self._token or local_token.read(self.state_root)

    @property
    def log(self) -> str:
        if self._log.closed:
            return self._final_log
        # pread leaves alone the file position, which the child shares.
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def call_tool(
        self,
        name: str,
        input: Mapping[str, Any] | None = None,
        *,
        slug: str | None = None,
        session_id: str | None = None,
    ) -> dict[str, Any]:
        """Run a tool with no model, and return `{ok, toolName, callId, isError, result, ...}`.

        Raises `agentserve.client.ApiError` when the server refuses the call.
        """
        with self._agent(slug) as agent:
            return agent.call_tool(name, dict(input or {}), session_id)

    def dispatch_schedule(self, schedule_id: str, *, slug: str | None = None) -> dict[str, Any]:
        """Fire a schedule, and return `{ok, status, sessionId, ...}`. It needs `dev=True`."""
        with self._agent(slug) as agent:
            return dict(agent.client.request("POST", agent.path("dev", "schedules", schedule_id)))

    def create_reminder(
        self,
        session_id: str,
        message: str,
        *,
        at: datetime | None = None,
        after: timedelta | float | None = None,
        slug: str | None = None,
    ) -> dict[str, Any]:
        """Wake a conversation at a time, or after some seconds. Return `{ok, id, at, ...}`."""
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        body = {"message": message, "at": at and at.isoformat(), "afterSeconds": seconds}
        with self._agent(slug) as agent:
            path = agent.path("session", session_id, "reminders")
            return dict(agent.client.post_once(path, body))

    @contextmanager
    def _agent(self, slug: str | None) -> Iterator[AgentClient]:
        with closing(Connection(self.url, self.token)) as client:
            agents = discover(client, slug)
            if len(agents) > 1:
                raise ValueError(f"Pass slug=, one of: {', '.join(a.slug for a in agents)}.")
            yield agents[0]

    def close(self) -> None:
        """Stop the server gracefully. Unfinished turns go on at its next start."""
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()
        self._final_log = self.log
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def serve(
    path: str | os.PathLike[str] = ".",
    *,
    env: Mapping[str, str | None] | None = None,
    **flags: Any,
) -> Server:
    """Serve an agent, or a folder of them, and return once the server is ready.

    `flags` are those of `agentserve serve`, or any other setting, spelled as Python names. The
    port is a free one unless given. `env` adds variables to the server's environment, and None
    removes one. Raises `agentserve.config.StartError` with the server's own message.
    """
    return start_with(subprocess.Popen, Path(path), env or {}, flags)


def start_with(
    popen: Callable[..., subprocess.Popen[bytes]],
    path: Path,
    env: Mapping[str, str | None],
    flags: dict[str, Any],
) -> Server:
    """`serve`, for a caller that has its own way to make the process."""
    variables = _environment(path, env, flags)
    state_root = Path(variables.get("AGENTSERVE_STATE_ROOT") or path / ".agentserve")
    log = tempfile.TemporaryFile()  # noqa: SIM115 (the handle closes it)
    process = popen(
        [sys.executable, "-P", "-m", "agentserve", "serve"],
        env=variables,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        # Ctrl-C is for the parent, which may still need the server to stop a turn.
        start_new_session=True,
    )
    token = variables.get("AGENTSERVE_BEARER_TOKEN")
    server = Server(process, log, state_root.expanduser().resolve(), token)
    try:
        server.url = _wait_until_ready(server)
    except BaseException:
        server.close()
        raise
    return server


def announced(state_root: Path) -> tuple[str, int] | None:
    """The URL and process id of a live server of this state root and machine."""
    from psutil import pid_exists

    servers = ((url, pid) for url, pid, requests in _addresses(state_root) if requests)
    return next(((url, pid) for url, pid in servers if pid_exists(pid)), None)


def _addresses(state_root: Path) -> Iterator[tuple[str, int, bool]]:
    """Each node of a cluster has a file of its own, and says whether it takes requests."""
    here = socket.gethostname()
    for path in (state_root / "server.json", *sorted(state_root.glob("node-*.json"))):
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            url, pid = record["url"], int(record["pid"])
            if record.get("host", here) == here:
                yield url, pid, record.get("requests", True)


def _environment(
    path: Path, env: Mapping[str, str | None], flags: dict[str, Any]
) -> dict[str, str]:
    aliases = {name: field.validation_alias for name, field in Config.model_fields.items()}
    known = {*aliases, "no_playground", "no_docs", "no_schedules", "no_turns"} - {"dir"}
    if unknown := flags.keys() - known:
        raise TypeError(
            f"serve() has no flag {', '.join(sorted(unknown))}. It has: {', '.join(sorted(known))}."
        )
    given = {name: value for name, value in flags.items() if value is not None}
    twins = {}
    for name, value in {**given, "dir": path, "exit_with_stdin": True}.items():
        twin = str(aliases.get(name) or f"AGENTSERVE_{name.upper()}")
        twins[twin] = as_variable(value)
    # These two may be set for the machine's real server.
    merged = {**os.environ, "AGENTSERVE_PORT": "0", "AGENTSERVE_WORKERS": None, **env, **twins}
    return {name: value for name, value in merged.items() if value is not None}


def _wait_until_ready(server: Server) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while server.process.poll() is None:
        for url, pid, _ in _addresses(server.state_root):
            if pid == server.pid:
                return url
        if time.monotonic() > deadline:
            raise StartError(f"The server was not ready in {_START_SECONDS} s.\n{server.log}")
        time.sleep(0.02)
    message = server.log.strip().removeprefix("Error: ")
    raise StartError(message or f"The server ended with status {server.process.returncode}.")
