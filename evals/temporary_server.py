"""A server that exists for one run of evals, and does nothing that the run does not ask for."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentserve.providers.recordings import FOLDER_VARIABLE
from agentserve.sdk.django_project import EVAL_FOLDER_VARIABLE
from agentserve.server_handle import Server, serve

# These may be set for the real server, and must not lead this one to its data.
_NOT_INHERITED = dict.fromkeys(
    [
        "DATABASE_URL",
        "REDIS_URL",
        "AGENTSERVE_PUBLIC_URL",
        "AGENTSERVE_ALLOW_ANONYMOUS",
        "AGENTSERVE_RELOAD",
        "AGENTSERVE_MODE",
        FOLDER_VARIABLE,
        # A node's part in a cluster. This server has none, and does everything itself.
        "AGENTSERVE_REQUESTS",
        "AGENTSERVE_TURNS",
        "AGENTSERVE_NO_TURNS",
        "AGENTSERVE_AGENTS",
    ]
)


@dataclass(frozen=True)
class TemporaryServer:
    """An agent is at `{server.url}/{slug}`. `folder` is for `CaseRecordings`."""

    server: Server
    token: str
    folder: Path


@contextmanager
def temporary_server(folder: Path, *, recorded: bool = False) -> Iterator[TemporaryServer]:
    """Serve a folder on a temporary state root. Raises `agentserve.config.StartError`."""
    with tempfile.TemporaryDirectory(prefix="agentserve-eval-", ignore_cleanup_errors=True) as name:
        scratch, token = Path(name), secrets.token_urlsafe(32)
        own = {FOLDER_VARIABLE: name if recorded else None, EVAL_FOLDER_VARIABLE: name}
        server = serve(
            folder,
            env=_NOT_INHERITED | own,
            state_root=scratch / "state",
            host="127.0.0.1",
            port=0,
            bearer_token=token,
            # A channel may give its sessions another owner, and the run has to read them.
            dev=True,
            listeners=False,
            pools=["default", "cloud"],
            shutdown_grace_seconds=1,
        )
        with server:
            yield TemporaryServer(server, token, scratch)
