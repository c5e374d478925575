from contextlib import ExitStack

import pytest

from tests.sessions.scripted_agents import build_agents, running_scripts


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def variants_site(make_site, scripts, tmp_path_factory):
    """A server on the shop and its variants, shared by tests that leave it running."""
    variants = ("brief", "hurried", "thrifty", "unpriced", "narrow", "shaped")
    site = make_site(build_agents(tmp_path_factory.mktemp("lab"), *variants), scripts.model.env)
    yield site
    site.close()


@pytest.fixture(scope="module")
def own_variants_site(make_site, scripts, tmp_path_factory):
    """Starts servers that one module may kill."""
    with ExitStack() as stack:

        def start(*variants, env=None, **flags):
            agents = build_agents(tmp_path_factory.mktemp("lab"), *variants)
            site = make_site(agents, scripts.model.env | (env or {}), **flags)
            stack.callback(site.close)
            return site

        yield start
