import asyncio
import os
import sys

import httpx
import pytest

from agentserve.sdk.github.client import GitHub, SyncGitHub
from tests.channels_app.github.stand_in import StandIn
from tests.channels_app.github.webhook_sender import POLLED, Hook, isolated, write_agents

# A developer's own credentials must not win over the `.env` files that tests write.
for name in [name for name in os.environ if name.startswith("GITHUB_")]:
    del os.environ[name]


@pytest.fixture(scope="package")
def hub():
    with StandIn() as hub:
        hub.repository(POLLED)
        yield hub


@pytest.fixture
def repo(hub):
    yield hub.repository()
    unmet, hub.mishaps[:] = list(hub.mishaps), []
    assert unmet == []


@pytest.fixture(scope="package")
def office(make_site, hub, tmp_path_factory):
    """One server for all of these tests. A test that kills it starts it again."""
    folder = tmp_path_factory.mktemp("github")
    agents = write_agents(folder / "agents", hub)
    site = make_site(agents, isolated(hub, folder), dev=True, delivery_backoff_seconds=0.05)
    yield site
    site.close()


@pytest.fixture(scope="package")
def desk(office):
    return Hook(office, "desk")


@pytest.fixture(scope="package")
def quiet(office):
    return Hook(office, "quiet")


@pytest.fixture
def gh(tmp_path):
    """A folder for PATH with a `gh` that is a Python script of the test's."""

    def install(script):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (program := tmp_path / "bin" / "gh").write_text(f"#!{sys.executable}\n{script}")
        program.chmod(0o755)
        return str(program.parent)

    return install


@pytest.fixture
def connect(hub, repo):
    """Makes a client of the stand-in, with its methods blocking."""
    with asyncio.Runner() as runner:
        http = httpx.AsyncClient(verify=False, trust_env=False)

        def connect(env=None, **options):
            github = GitHub(env or hub.app_env, lambda: http, repository=repo.name, **options)
            return SyncGitHub(github, lambda start: runner.run(start()))

        connect.run, connect.http = runner.run, http
        yield connect
        runner.run(http.aclose())
