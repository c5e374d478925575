"""The memory of a real server's processes: with an idle host, and with agents that nobody calls."""

import io
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from agentserve import serve
from agentserve.client import Connection
from agentserve.testing import ScriptedModel
from benchmarks.compare import usage
from benchmarks.compare.model import FORECAST, Json
from benchmarks.compare.servers import AGENTS

_AGENT = AGENTS / "weather"
_DEPLOY_SECONDS = 300


def idle_mounted_host() -> Json:
    """All that the server has started counts: the host, its guard and the fork server."""
    with tempfile.TemporaryDirectory() as state, _serving(_AGENT, Path(state)) as (server, client):
        return _after_a_call(server, client, _AGENT.name)


def deployed(count: int, rest_seconds: float) -> dict[str, Json]:
    """The whole server after the deploys and after a restart, and then what one call starts."""
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folder, slugs = Path(name), [f"weather-{number}" for number in range(count)]
        token = _create_token(state := folder / ".state")
        with _serving(folder, state, token) as (server, client):
            _deploy(client, slugs)
            time.sleep(rest_seconds)
            figures["after_deploys"] = usage.footprint(server)
        with _serving(folder, state, token) as (server, client):
            time.sleep(rest_seconds)
            figures["after_restart"] = usage.footprint(server)
            figures["idle_host"] = _after_a_call(server, client, slugs[0])
    return figures


def _create_token(state_root: Path) -> str:
    manage = [sys.executable, "-P", "-m", "agentserve", "manage", "--state-root", str(state_root)]
    command = [*manage, "create_token", "benchmark", "--scope", "deploy", "--scope", "tools"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def _serving(
    folder: Path, state_root: Path, token: str | None = None
) -> Iterator[tuple[psutil.Process, Connection]]:
    with (
        ScriptedModel() as model,
        serve(folder, env=model.env, state_root=state_root) as server,
        closing(Connection(server.url, token or server.token)) as client,
    ):
        yield psutil.Process(server.pid), client


def _after_a_call(server: psutil.Process, client: Connection, slug: str) -> Json:
    answer = client.request("POST", f"/{slug}/v1/tools/get_weather", {"input": {"city": "Paris"}})
    if answer["result"] != FORECAST:
        raise RuntimeError(f"{slug} answered {answer}")
    parts = [usage.footprint(child) for child in server.children()]
    return {name: sum(part[name] for part in parts) for name in parts[0]}


def _deploy(client: Connection, slugs: list[str]) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(_AGENT / "agent", "agent")
    for slug in slugs:
        client.upload(f"/v1/deployments/{slug}/upload", archive.getvalue())
    for slug in slugs:
        deadline = time.monotonic() + _DEPLOY_SECONDS
        while not (state := client.request("GET", f"/v1/deployments/{slug}"))["serving"]:
            if state["status"] == "failed" or time.monotonic() > deadline:
                raise RuntimeError(f"{slug} did not go live: {state}")
            time.sleep(0.25)
