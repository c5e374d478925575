from contextlib import ExitStack

import pytest

from tests.cloud.repositories import Forge
from tests.sessions.scripted_agents import running_scripts


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def forge(tmp_path_factory):
    with ExitStack() as stack:
        yield Forge(tmp_path_factory.mktemp("forge"), stack)


@pytest.fixture(scope="package")
def yard(make_site, forge, scripts):
    """One server of both pools for all of these tests. A test that stops it starts it again."""
    site = make_site(forge.agents, forge.env | scripts.model.env, pools=["default", "cloud"])
    yield site
    site.close()


@pytest.fixture(scope="package")
def smith(yard):
    return yard.agent("smith")
