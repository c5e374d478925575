from contextlib import closing
from pathlib import Path

import pytest

from tests.approvals.office import Office
from tests.sessions.scripted_agents import running_scripts

AGENTS = Path(__file__).parent / "agents"


@pytest.fixture(scope="package")
def office(make_site):
    with running_scripts() as scripts, closing(make_site(AGENTS, scripts.model.env)) as site:
        yield Office(site, scripts)
