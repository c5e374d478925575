from contextlib import closing
from pathlib import Path

import pytest

from tests.sessions.scripted_agents import running_scripts

AGENTS = Path(__file__).parent / "agents"
KEY = "desk-key-0123456789"


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def server(make_site, scripts):
    # The scripted model's server takes no GET, so this GitHub answers 501.
    github = {"GITHUB_API_URL": scripts.model.url, "GITHUB_TOKEN": "github-token-0123456789"}
    env = scripts.model.env | github | {"DESK_KEY": KEY, "NO_PROXY": "127.0.0.1"}
    with closing(make_site(AGENTS, env, log_format="json")) as site:
        yield site
