from contextlib import closing

import pytest

from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.host.failures.lab import SERVERS_KEY, Lab, build_agents
from tests.sessions.scripted_agents import running_scripts


@pytest.fixture(scope="package")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="package")
def lab(make_site, scripts, tmp_path_factory):
    """A test whose agent keeps failing has a copy of its own, since that delays each start."""
    copies = ("crashing", "blocking", "handling", "repeating", "small", "starting", "shaped")
    agents = build_agents(tmp_path_factory.mktemp("agents"), "fragile", "importing", *copies)
    env = {"AGENTSERVE_DELIVERY_BACKOFF_SECONDS": "0.1", "AGENTSERVE_SECRET_KEY": SERVERS_KEY}
    with closing(make_site(agents, scripts.model.env | env)) as site:
        site.run_python(ADD_USERS)
        yield Lab(site, scripts, log_in_as(site, "root"))
