import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agentserve.access.tokens import create_token
from agentserve.console import exports
from agentserve.sdk.events import MessageAppended, MessageDiscarded, MessageReceived
from sessions.ids import new_id
from sessions.models import Approval, Session
from tests.console.admin.rows import add_session, add_turn
from tests.console.admin.staff import APPROVALS, INBOX, SESSIONS, TOKENS, TURNS, words

PAGES = ["/admin/", SESSIONS, TURNS, APPROVALS, INBOX, f"{INBOX}changes/", TOKENS]


def add_of_everything(count):
    for _ in range(count):
        name = new_id("name")
        Approval.objects.create(
            session=add_turn(name).session,
            kind="approval",
            input="{}",
            expires_at=timezone.now() + timedelta(hours=1),
        )
        create_token(name, ["chat"])
        User.objects.create(username=name)


def queries(client, path):
    with CaptureQueriesContext(connection) as captured:
        assert client.get(path).status_code == 200
    return [query["sql"] for query in captured]


@pytest.mark.parametrize("path", [*PAGES, "/admin/auth/user/"])
def test_a_page_makes_as_many_queries_for_many_rows_as_for_one(admin_client, path):
    add_of_everything(1)
    few = len(queries(admin_client, path))
    add_of_everything(20)

    assert len(queries(admin_client, path)) == few <= 10


def test_the_question_before_deleting_reads_no_event(admin_client):
    session = add_session(events=[MessageReceived(text="Hello")])

    asked = queries(admin_client, f"{SESSIONS}{session.id}/delete/")

    assert not any("agent_sessions_event" in sql for sql in asked)


def test_a_long_transcript_opens_at_its_end_and_its_pages_leave_nothing_out(admin_client):
    session = add_session(events=[MessageReceived(text=f"said-{n}") for n in range(125)])

    def said(**params):
        page = admin_client.get(f"{SESSIONS}{session.id}/change/", params)
        return [int(number) for number in re.findall(r"said-(\d+)", page.text)]

    assert said(page=1) + said(page=2) + said() == list(range(125))
    for index in (0, 39, 40, 124):
        assert index in said(at=index)


def test_half_a_reply_and_a_huge_message_are_marked(admin_client):
    events = [
        MessageReceived(text="x" * 25_000),
        MessageAppended(message_id="a", delta="Taken back"),
        MessageDiscarded(message_id="a"),
        MessageAppended(message_id="b", delta="Still "),
        MessageAppended(message_id="b", delta="going"),
    ]
    text = words(admin_client.get(f"{SESSIONS}{add_session(events=events).id}/change/"))

    assert re.search("5,000 more characters .* withdrawn Taken back .* writing Still going", text)


def test_the_inbox_shows_the_oldest_fifty_and_fills_up_as_they_end(admin_client):
    add_of_everything(52)
    shown = re.findall(r'data-id="(\d+)"', admin_client.get(INBOX).text)
    Approval.objects.filter(pk=shown[0]).update(decision="expire")

    changes = admin_client.get(f"{INBOX}changes/", {"open": shown}).json()

    assert len(shown) == 50
    assert (changes["ended"], len(changes["cards"])) == ({shown[0]: "Expired."}, 1)


@pytest.mark.parametrize("action", ["export_events", "export_csv", "delete_sessions"])
def test_too_large_a_selection_is_refused_with_the_limit(admin_client, monkeypatch, action):
    monkeypatch.setattr(exports, "MAX_ROWS", 1000)
    Session.objects.bulk_create(Session(id=f"s{n}", key=n, next_index=1) for n in range(1001))
    form = {"action": action, "index": 0, "select_across": 1, "_selected_action": "s0"}

    assert "at most 1,000" in words(admin_client.post(SESSIONS, form, follow=True))
