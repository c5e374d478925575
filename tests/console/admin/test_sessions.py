import csv
import io
import json
import re

import pytest

from agentserve.testing import call, fail, say
from tests.console.admin.staff import APPROVALS, INBOX, SESSIONS, TURNS, words
from tests.servers import data

HOSTILE = '<img src="/x" onerror="window.ran=1"><script>window.ran=1</script>{{7*7}}'


def test_a_session_reads_as_a_transcript_and_as_events(staff, shop, model):
    model.add(call("lookup", order="A-1"), say("It cost **12**.", reasoning="Cents to dollars."))
    chat = shop.start("What did A-1 cost?")
    events = chat.settle()
    model.add(fail(400, "No such model"))
    chat.send("Again").wait_for("turn.failed")

    page = staff("viewer").get(f"{SESSIONS}{chat.id}/change/")

    story = r"User .* A-1 cost\? lookup completed .* Input order A-1 Output .*1200.* Reasoning "
    story += r"Cents to dollars\. It cost 12 \. Turn completed · 30 tokens .* Again Turn failed"
    assert re.search(story, words(page))
    assert "<strong>12</strong>" in page.text
    assert chat.token not in page.text
    raw = staff("viewer").read(f"{SESSIONS}{chat.id}/events/")
    assert all(f"{event['index']} {event['type']}" in raw for event in events)
    assert "native" not in raw


def test_lists_search_and_filter(staff, park):
    chat, viewer = park("findable", message="A rare zebra"), staff("viewer")

    assert "rare zebra" in viewer.read(SESSIONS, q="ZEBRA", agent="shop", status="needs approval")
    assert "rare zebra" in viewer.read(SESSIONS, q=chat.id)
    assert "Nothing matches" in viewer.read(SESSIONS, q="zebra", status="idle")
    assert chat.accepted["turnId"] in viewer.read(TURNS, q=chat.id, status="waiting")
    assert "refund shop pending" in viewer.read(APPROVALS, q="findable", status="pending")
    turn = re.search(rf"{TURNS}\d+/change/", viewer.get(TURNS, params={"q": chat.id}).text)[0]
    assert "rare zebra" in viewer.read(turn)
    row = re.search(rf"{SESSIONS}\w+/change/", viewer.get(SESSIONS, params={"q": chat.id}).text)[0]
    assert "rare zebra" in viewer.read(row)


@pytest.mark.parametrize(
    ("address", "status"),
    [
        (f"{SESSIONS}?key__startswith=a", 400),
        (f"{SESSIONS}?events__private__contains=a", 400),
        (f"{SESSIONS}?agent__regex=(", 400),
        (f"{SESSIONS}?agent=%00", 400),
        (f"{SESSIONS}?status=x&p=x&o=x", 200),
        (f"{SESSIONS}?created_at__gte=x", 302),
        (f"{SESSIONS}ses_none/change/", 404),
        (f"{TURNS}x/change/", 404),
        ("/admin/?range=x", 200),
    ],
)
def test_a_bad_address_is_no_server_error(staff, address, status):
    assert staff("viewer").get(address).status_code == status


def test_stop_ends_a_turn_in_the_operators_name(staff, park):
    one, many, operator = park("one"), park("many"), staff("operator")

    assert "Stopped 1 session." in words(operator.submit(f"{SESSIONS}{one.id}/stop/"))
    assert "Stopped 1 session." in words(operator.act(SESSIONS, "stop_sessions", one.id, many.id))
    for chat in (one, many):
        assert data(chat.events(), "approval.resolved")[0]["by"] == "user:operator"


def test_delete_asks_first_and_then_erases(staff, park, shop):
    doomed, kept, operator = park("doomed"), park("kept"), staff("operator")

    question = operator.act(SESSIONS, "delete_sessions", doomed.id)
    assert f"This erases {len(doomed.events())} events" in words(question)
    ids = re.search(r'name="ids" value="([^"]*)"', question.text)[1]

    assert "Deleted 1 session." in words(operator.submit(f"{SESSIONS}erase/", ids=ids))
    assert "Deleted 0 sessions." in words(operator.submit(f"{SESSIONS}erase/", ids=ids))
    assert shop.get(doomed.path).status_code == 404
    assert shop.get(kept.path).status_code == 200


def test_exported_events_are_those_of_the_api(staff, park):
    chats = [park("a\u2028b"), park("c")]

    exported = staff("viewer").act(SESSIONS, "export_events", *(chat.id for chat in chats))

    assert list(map(json.loads, exported.text.splitlines())) == [
        event for chat in chats for event in chat.events()
    ]


def test_no_exported_cell_is_a_formula(staff, shop, model):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1", "\u200b=1"]
    plain = ['say "hi",=1', "a\n=1", "naïve"]
    model.add(*[say("Noted.")] * len(formulas + plain))
    chats = {title: shop.start("Hello", title=title) for title in formulas + plain}
    for chat in chats.values():
        chat.settle()

    exported = staff("viewer").act(SESSIONS, "export_csv", *(chat.id for chat in chats.values()))

    rows = csv.DictReader(io.StringIO(exported.content.decode("utf-8-sig"), newline=""))
    assert {row["id"]: row["title"] for row in rows} == {
        chat.id: f"'{title}" if title in formulas else title for title, chat in chats.items()
    }


@pytest.mark.browser
def test_hostile_text_stays_text_on_every_page(admin_site, page_of, park, model, staff):
    from playwright.sync_api import expect

    chat = park(HOSTILE, message=HOSTILE)
    page = page_of("operator", "/admin/")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))

    def check(path):
        page.goto(path)
        expect(page.locator("#content")).to_contain_text("<script>window.ran=1")
        assert page.evaluate("window.ran") is None

    check(INBOX)
    model.add(say(f"{HOSTILE} ![a]({admin_site.url}/x) [b](javascript:window.ran=1)"))
    staff("operator").submit(f"{INBOX}{chat.pk}/", decision="deny", reason=HOSTILE)
    chat.wait_for("turn.completed")
    check(SESSIONS)
    check(f"{APPROVALS}{chat.pk}/change/")
    for tab in ("delete", "events", "change"):
        check(f"{SESSIONS}{chat.id}/{tab}/")
    expect(page.locator("#content").locator("img, script, [href^=javascript]")).to_have_count(0)
    assert f"{admin_site.url}/x" not in fetched
