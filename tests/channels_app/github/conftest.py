import asyncio
import os
import sys

import httpx
import pytest

from agentserve.sdk.github.client import GitHub, SyncGitHub
from tests.channels_app.github.stand_in import StandIn
from tests.channels_app.github.webhook_sender import POLLED, WebhookSender, isolated, write_agents

# A developer's own credentials must not win over the `.env` files that tests write.
for name in [name for name in os.environ if name.startswith("GITHUB_")]:
    del os.environ[name]


@pytest.fixture(scope="package")
def fake_github():
    with StandIn() as fake_github:
        fake_github.repository(POLLED)
        yield fake_github


@pytest.fixture
def repo(fake_github):
    yield fake_github.repository()
    unmet, fake_github.faults[:] = list(fake_github.faults), []
    assert unmet == []


@pytest.fixture(scope="package")
def github_site(make_site, fake_github, tmp_path_factory):
    """One server for all of these tests. A test that kills it starts it again."""
    folder = tmp_path_factory.mktemp("github")
    agents = write_agents(folder / "agents", fake_github)
    site = make_site(agents, isolated(fake_github, folder), dev=True, delivery_backoff_seconds=0.05)
    yield site
    site.close()


@pytest.fixture(scope="package")
def desk_webhook(github_site):
    return WebhookSender(github_site, "desk")


@pytest.fixture(scope="package")
def quiet_webhook(github_site):
    return WebhookSender(github_site, "quiet")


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
def connect(fake_github, repo):
    """Makes a client of the stand-in, with its methods blocking."""
    with asyncio.Runner() as runner:
        http = httpx.AsyncClient(verify=False, trust_env=False)

        def connect(env=None, **options):
            github = GitHub(
                env or fake_github.app_env, lambda: http, repository=repo.name, **options
            )
            return SyncGitHub(github, lambda start: runner.run(start()))

        connect.run, connect.http = runner.run, http
        yield connect
        runner.run(http.aclose())
