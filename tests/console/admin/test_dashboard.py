import html
import json
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from agentserve.testing import say
from sessions.models import Feedback
from tests.console.admin.rows import add_approval, add_turn
from tests.console.admin.staff import words


def charts(response):
    return json.loads(re.search(r'id="charts" type="application/json">(.*?)</', response.text)[1])


def test_the_figures_follow_the_turns(admin_client):
    for run_ms in range(10, 1001, 10):
        add_turn("priced", run_ms=run_ms, cost_usd=0.02, input_tokens=7, output_tokens=3)
    add_turn("priced", state="failed", failure="model_error", run_ms=10**6)
    add_turn("priced", state="failed", failure="interrupted")
    add_turn("priced", direct=True, cost_usd=None)

    text = words(admin_client.get("/admin/"))

    row = re.search(r"priced not served 102 1 (\d+) ms (\d+) ms 1,000 \$2\.00", text)
    assert 500 <= int(row[1]) <= 525 and 950 <= int(row[2]) <= 998


def test_waiting_time_and_share_denied_count_only_what_people_decided(admin_client):
    now, minute, week = timezone.now(), timedelta(minutes=1), timedelta(7)
    for waited, decision in [(1, "approve"), (10, "approve"), (20, "approve"), (90, "deny")]:
        row = add_approval("shop", waited * minute, decision=decision)
        row.decided_at = row.created_at + waited * minute
        row.save()
    add_approval("bank", week, decision="expire", decided_at=now)
    add_approval("shop", 500 * minute, decision="cancel", decided_at=now)
    add_approval("shop", week / 2, decision="deny", decided_at=now - week / 3)
    add_approval("shop", 900 * minute)

    text = words(admin_client.get("/admin/"))

    assert "Waiting time 10 min 0 s median, p95 1 h 30 min" in text
    assert "Share denied 25% 1 of 4 decided Expired 1" in text
    assert re.search("bank 0 . . . 1 shop 4 10 min 0 s 1 h 30 min 25% 0", text)


def test_an_unknown_cost_is_never_shown_as_zero(admin_client):
    add_turn("unpriced", cost_usd=None)
    add_turn("mixed", cost_usd=None)
    add_turn("mixed", cost_usd=1.5)
    add_turn("free")
    add_turn("free", state="running", cost_usd=None)

    response = admin_client.get("/admin/")

    for agent, cost in [("unpriced", "unknown"), ("mixed", "≥ $1.50"), ("free", "$0.00")]:
        assert re.search(rf"{agent} not served \d 0 0 ms 0 ms 0 {re.escape(cost)}", words(response))
    series = {each["name"]: each["cost"] for each in charts(response)["series"]}
    assert None in series["unpriced"] and None not in series["free"]


@pytest.mark.parametrize(("span", "count"), [("1h", 1), ("24h", 2), ("7d", 3), ("30d", 4)])
def test_each_range_puts_a_turn_in_its_own_step(admin_client, span, count):
    times = [timezone.now() - timedelta(hours=age) for age in (0.5, 20, 100, 600, 800)]
    for at in times:
        add_turn(created_at=at)

    drawn = charts(admin_client.get("/admin/", {"range": span}))

    starts = drawn["starts"]
    expected = {max(s for s in starts if s <= at.timestamp()) for at in times[:count]}
    turns = drawn["series"][0]["turns"]
    assert sum(turns) == count
    assert {start for start, found in zip(starts, turns, strict=True) if found} == expected


@pytest.mark.parametrize(("span", "hours"), [("1h", 1), ("24h", 24), ("7d", 168), ("30d", 720)])
def test_a_range_is_as_long_as_it_says_and_its_links_list_what_it_counts(admin_client, span, hours):
    edge, margin = timezone.now() - timedelta(hours=hours), timedelta(minutes=1)
    for at in (edge + margin, edge - margin):
        turn = add_turn(created_at=at, state="failed", failure="model_error")
        ratings = turn.session.feedback
        ratings.create(agent="shop", turn_uid=turn.uid, sender="a", rating="down")
        ratings.update(updated_at=at)
    Feedback.objects.create(session=turn.session, agent="shop", sender="b", rating="up")
    add_turn(direct=True, state="failed", failure="failed")

    response = admin_client.get("/admin/", {"range": span})

    assert sum(charts(response)["series"][0]["turns"]) == 1
    links = re.findall(r'href="([^"]*\?(?:agent|feedback)=[^"]*)"', response.text)
    assert [admin_client.get(html.unescape(url)).context["cl"].result_count for url in links] == [
        1
    ] * 5


def test_an_empty_dashboard_offers_a_new_agent(admin_client):
    [url] = re.findall(r'href="([^"]*)">New agent<', admin_client.get("/admin/").text)

    assert "Instructions" in words(admin_client.get(url, follow=True))


def test_quieter_agents_are_drawn_as_one_and_listed_in_full(admin_client):
    for number in range(9):
        add_turn(f"agent-{number}")

    response = admin_client.get("/admin/")

    last = charts(response)["series"][-1]
    assert (last["name"], sum(last["turns"])) == ("4 others", 4)
    assert "agent-8" in words(response)


def test_now_counts_open_turns_of_any_age(admin_client):
    for state in ("running", "ready", "behind", "parked", "calling", "completed"):
        add_turn(state=state, created_at=timezone.now() - timedelta(days=90))

    assert admin_client.get("/admin/now/").json() == {"running": 1, "queued": 2, "waiting": 1}


@pytest.mark.browser
def test_the_dashboard_draws_charts_and_keeps_up(page_of, shop, model, park):
    from playwright.sync_api import expect

    model.add(say("Hello."))
    shop.start("Hello").settle()
    page = page_of("viewer", "/admin/")

    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("cracked does not load.*agent.py", re.S)
    )
    page.get_by_role("link", name="7 days").click()
    expect(page.get_by_role("link", name="7 days")).to_have_attribute("aria-current", "page")
    page.wait_for_function("Object.keys(Chart.instances).length === 4")
    assert sum(page.evaluate("Chart.instances[0].data.datasets[0].data")) >= 1
    assert page.evaluate("Chart.instances[0].options.scales.x.title.text") == "Time (UTC)"
    page.set_viewport_size({"width": 1200, "height": 800})
    sidebar = page.locator("#nav-sidebar")
    expect(sidebar.get_by_role("link", name="Sessions")).to_be_visible()
    assert page.locator("#now").bounding_box()["x"] > sidebar.bounding_box()["width"]
    page.get_by_text("dock_to_right").locator("visible=true").click()
    expect(sidebar).to_be_hidden()
    expect(page.get_by_role("link", name="Waiting now 0")).to_be_visible()
    park("now")
    expect(page.get_by_role("link", name="Waiting now 1")).to_be_visible()
