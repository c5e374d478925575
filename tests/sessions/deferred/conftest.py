import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="package")
def office_folder(tmp_path_factory):
    """Holds the office, and a copy of it whose sessions share one directory."""
    agents = tmp_path_factory.mktemp("agents")
    for slug in ("office", "shared"):
        shutil.copytree(Path(__file__).parent / "office", agents / slug)
    with (agents / "shared" / "agent" / "agent.toml").open("a") as settings:
        settings.write(f'workspace_dir = "{tmp_path_factory.mktemp("shared")}"\n')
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
