import shutil
from pathlib import Path

import pytest

from tests.sessions.scripted_agents import PARTS


@pytest.fixture(scope="package")
def office_folder(tmp_path_factory):
    """Holds the office, a copy whose sessions share one directory, and one with a budget."""
    agents = tmp_path_factory.mktemp("agents")
    for slug in ("office", "shared", "thrifty"):
        shutil.copytree(Path(__file__).parent / "office", agents / slug)
    with (agents / "shared" / "agent" / "agent.toml").open("a") as settings:
        settings.write(f'workspace_dir = "{tmp_path_factory.mktemp("shared")}"\n')
    (agents / "thrifty/agent/agent.toml").unlink()
    shutil.copy(PARTS / "settings/thrifty.py", agents / "thrifty/agent/agent.py")
    return agents


@pytest.fixture(scope="package")
def office_site(make_site, scripts, office_folder):
    """A test that kills this server starts it again."""
    site = make_site(office_folder, scripts.model.env, dev=True)
    yield site
    site.close()


@pytest.fixture
def office(office_site):
    return office_site.agent("office")


@pytest.fixture
def name(request):
    """The first message of the test's conversation, and its order."""
    return request.node.name
