from pathlib import Path

import pytest

from agentserve.testing import ScriptedModel
from tests.channels_app.schedules.office_agent import OFFICE, respond, set_clock
from tests.console.admin.staff import ADD_USERS, log_in_as

CLOCK = Path(__file__).parent / "clock"


@pytest.fixture(scope="package")
def start_schedule_site(make_site, tmp_path_factory):
    """Starts a server whose schedules go by a clock that stands still until a test sets it."""
    sites = []

    def start(beside=None, **flags):
        if beside:
            env = {name: beside.env[name] for name in ("DATABASE_URL", "OFFICE_CLOCK", "SHOP_DIR")}
        else:
            env = {"OFFICE_CLOCK": str(tmp_path_factory.mktemp("clock") / "now")}
            set_clock(env, "2026-10-24T09:45Z")
        sites.append(make_site(OFFICE, model.env | env | {"PYTHONPATH": str(CLOCK)}, **flags))
        return sites[-1]

    with ScriptedModel(respond=respond) as model:
        yield start
        for site in sites:
            site.close()


@pytest.fixture(scope="package")
def schedule_site(start_schedule_site):
    """A server under `--dev`, with its `api` and a signed-in `operator` and `viewer`."""
    site = start_schedule_site(dev=True, max_reminders=3)
    site.run_python(ADD_USERS)
    site.api = site.agent("office")
    site.operator, site.viewer = log_in_as(site, "operator"), log_in_as(site, "viewer")
    return site
