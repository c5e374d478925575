import pytest

from tests.sessions.scripted_agents import running_scripts
from tests.sessions.subagents.agents import build_team


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def team_site(make_site, scripts, tmp_path_factory):
    site = make_site(build_team(tmp_path_factory.mktemp("team")), scripts.model.env)
    yield site
    site.close()


@pytest.fixture(scope="package")
def team(team_site):
    return team_site.agent("team")
