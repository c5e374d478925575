"""Who may read /metrics, and what keeps it small and quick."""

import pytest
from django.contrib.auth.models import Permission, User
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from agentserve.access.tokens import create_token
from agentserve.catalog import Mount, catalog
from agentserve.sdk.events import Action, ActionStarted
from agentserve.telemetry.counters import MOST_NAMES, OTHER, Counters
from sessions.lifecycle import call_results
from sessions.log.transaction import Log, Transaction
from tests.servers import error_of

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def agents(monkeypatch):
    mounts = {"disk": Mount("disk", None), "hosted": Mount("hosted", None, deployed=True)}
    monkeypatch.setattr(catalog, "mounts", mounts)


def scrape(client, *scopes, agent="", **headers):
    if scopes:
        headers["Authorization"] = f"Bearer {create_token('scraper', scopes, agent)[1]}"
    return client.get("/metrics", headers={"Host": "localhost", **headers})


def shown(response):
    assert response.status_code == 200
    return [slug for slug in catalog.mounts if f'agent="{slug}"' in response.text]


def test_a_caller_sees_the_agents_that_it_reaches(client):
    assert shown(scrape(client)) == ["disk"]
    assert shown(scrape(client, "metrics")) == ["disk", "hosted"]
    assert shown(scrape(client, "metrics", agent="hosted")) == ["hosted"]
    assert error_of(scrape(client, "chat", "approve")) == (403, "forbidden")
    assert error_of(scrape(client, Via="proxy")) == (401, "unauthenticated")


def test_staff_need_the_right_to_view_sessions(client):
    user = User.objects.create(username="ops", is_staff=True)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    assert error_of(scrape(client)) == (403, "forbidden")
    user.user_permissions.add(
        Permission.objects.get(codename="view_session", content_type__app_label="agent_sessions")
    )
    assert shown(scrape(client)) == ["disk", "hosted"]


def test_openmetrics_is_served_to_who_asks(client):
    response = scrape(client, Accept="application/openmetrics-text;version=1.0.0,*/*;q=0.1")
    assert response["Content-Type"].startswith("application/openmetrics-text")
    assert response.text.endswith("# EOF\n")


def test_an_outage_is_a_figure(client, monkeypatch):
    def down(*arguments):
        raise OperationalError

    assert "agentserve_database_up 1.0" in scrape(client).text
    with monkeypatch.context() as outage:
        outage.setattr(connection, "ensure_connection", down)
        unchecked = scrape(client)
    assert "agentserve_database_up 0.0" in unchecked.text and shown(unchecked) == []


@pytest.mark.sqlite
def test_no_table_is_read_whole(client):
    with CaptureQueriesContext(connection) as captured:
        scrape(client)
    queries = [query["sql"] for query in captured]
    plans = [connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall() for sql in queries]
    assert plans and not [step for plan in plans for *_, step in plan if step.startswith("SCAN")]


def test_an_agents_tool_names_are_bounded():
    tally, tx = Counters(), Transaction()
    log = tx.logs["ses"] = Log("ses", "disk", "http", "owner", False, None, "key")
    for number in range(MOST_NAMES + 50):
        action = Action(call_id=f"call{number}", tool_name=f"server__tool{number}", input={})
        started = ActionStarted(call_id=action.call_id, tool_name=action.tool_name)
        log.append("turn", started, call_results.result(action, "completed", ""))
    tally.count(tx)

    [calls] = (each for each in tally.registry.collect() if each.name == "agentserve_tool_calls")
    counts = {s.labels["tool"]: s.value for s in calls.samples if s.name.endswith("_total")}
    assert (len(counts), counts[OTHER]) == (MOST_NAMES + 1, 50)
