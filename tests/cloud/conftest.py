from contextlib import ExitStack

import pytest

from tests.cloud.repositories import Repositories
from tests.sessions.scripted_agents import running_scripts


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def repositories(tmp_path_factory):
    with ExitStack() as stack:
        yield Repositories(tmp_path_factory.mktemp("forge"), stack)


@pytest.fixture(scope="package")
def cloud_site(make_site, repositories, scripts):
    """One server of both pools for all of these tests. A test that stops it starts it again."""
    site = make_site(
        repositories.agents, repositories.env | scripts.model.env, pools=["default", "cloud"]
    )
    yield site
    site.close()


@pytest.fixture(scope="package")
def cloud_agent(cloud_site):
    return cloud_site.agent("smith")
