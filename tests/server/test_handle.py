import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import agentserve
from agentserve.client import ApiError
from agentserve.config import StartError
from tests.cli.shell import environment, write_shop
from tests.servers import eventually

pytestmark = pytest.mark.sqlite

PEEK = '''\
import os

from agentserve import tool


@tool(effect="read")
def peek(name: str) -> str | None:
    """Give an environment variable."""
    return os.environ.get(name)
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory, databases):
    folder = tmp_path_factory.mktemp("agents")
    databases.copy_sqlite(folder / ".agentserve")
    write_shop(folder / "north", **{"tools/peek.py": PEEK})
    write_shop(folder / "south")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    env = {"ADDED": "yes", "REMOVED": None}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REMOVED", "no")
        server = agentserve.serve(folder, bearer_token="open-sesame", env=env)
    with server:
        yield server


def answers(url):
    try:
        return httpx.get(f"{url}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_the_handle_calls_tools_with_the_servers_token(server):
    assert httpx.get(f"{server.url}/north/v1/info", trust_env=False).status_code == 401
    assert server.call_tool("add", {"a": 1, "b": 2}, slug="south")["result"] == 3
    assert not any("open-sesame" in word for word in server.process.args)


def test_env_adds_and_removes_variables(server):
    assert server.call_tool("peek", {"name": "ADDED"}, slug="north")["result"] == "yes"
    assert server.call_tool("peek", {"name": "REMOVED"}, slug="north")["result"] is None


def test_a_refused_call_raises_with_the_protocols_code(server):
    with pytest.raises(ApiError) as refusal:
        server.call_tool("subtract", slug="north")
    assert (refusal.value.status, refusal.value.code) == (404, "unknown_tool")


def test_a_call_must_name_one_of_several_agents(server):
    with pytest.raises(ValueError, match="north, south"):
        server.call_tool("add", {"a": 1, "b": 2})


def test_a_server_that_cannot_start_raises_with_its_own_message(folder, server):
    with pytest.raises(StartError, match=r"^Another server is using the state root"):
        agentserve.serve(folder)
    assert answers(server.url)


def test_a_misspelt_flag_is_refused(folder):
    with pytest.raises(TypeError, match="no flag bearer_tokn"):
        agentserve.serve(folder, bearer_tokn="secret")


def test_close_ends_the_process_and_may_be_repeated(folder, tmp_path, databases):
    databases.copy_sqlite(tmp_path)
    with agentserve.serve(folder, state_root=tmp_path) as server:
        assert answers(server.url)
        server.close()
        with pytest.raises(ProcessLookupError):
            os.kill(server.pid, 0)
    assert server.url in server.log


def test_the_server_does_not_outlive_a_killed_parent(tmp_path, databases):
    shop = write_shop(tmp_path / "shop")
    databases.copy_sqlite(shop / ".agentserve")
    # An agent's own evals/ must not shadow any module of the server's.
    for name in ("evals", "sessions"):
        (shop / name).mkdir()
        Path(shop, name, "__init__.py").write_text("raise SystemExit('shadowed')")
    script = "import agentserve; server = agentserve.serve(); print(server.url); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-Pu", "-c", script], cwd=shop, env=environment(), text=True, **pipes
    ) as parent:
        url = parent.stdout.readline().strip()
        assert answers(url)
        parent.kill()
    eventually(lambda: not answers(url))
