"""A button of the playground acts once, however quickly the server answers its first click."""

import pytest
from playwright.sync_api import expect

from agentserve.testing import say
from tests.servers import error_of, ok


def test_requests_of_one_press_act_once_and_get_one_answer(site, shop, model):
    pressed = site.agent("shop", **{"X-Agent-Press": "one press"})
    first, second = (ok(pressed.call("note", {"text": "pressed"})) for _ in range(2))
    assert first == second and len(site.ledger("pressed")) == 1

    model.add(say("Hello."))
    chat = shop.start("Hi")
    at = {"atIndex": chat.settle()[-1]["index"]}
    assert len({ok(pressed.post(f"{chat.path}/fork", json=at))["sessionId"] for _ in "12"}) == 1

    ok(site.agent("shop", **{"X-Agent-Press": "another"}).call("note", {"text": "pressed"}))
    assert len(site.ledger("pressed")) == 2


def test_a_message_that_one_press_sends_twice_gets_its_answer_both_times(site, model):
    pressed = site.agent("shop", **{"X-Agent-Press": "send"})
    model.add(say("Hello."))
    chat, again = (pressed.start("Hi") for _ in range(2))
    assert again.accepted == chat.accepted
    chat.settle()

    stale = [chat.post(continuationToken="http:stale", message="More") for _ in range(2)]
    assert [error_of(each) for each in stale] == [(409, "stale_token")] * 2


@pytest.fixture
def refund_form(playground, page, request):
    playground.open(view="tools", tool="refund")
    page.get_by_label("order").fill(request.node.name)
    page.get_by_label("cents").fill("5")
    return playground.button("Approve and run")


@pytest.mark.browser
def test_a_double_click_approves_and_runs_once(playground, page, site, refund_form, request):
    page.clock.set_fixed_time(1)
    refund_form.click()
    expect(playground.card("Result")).to_be_visible()
    page.clock.set_fixed_time(2)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(playground.card("Result")).to_be_visible()
    assert len(site.ledger(request.node.name)) == 1

    refund_form.click()
    expect(playground.card("Result")).to_be_visible()
    assert len(site.ledger(request.node.name)) == 2


@pytest.mark.browser
def test_a_double_tap_approves_and_runs_once(playground, page, site, refund_form, request):
    page.clock.set_fixed_time(1)
    for _ in range(2):
        refund_form.press("Enter")
        expect(playground.card("Result")).to_be_visible()
    assert len(site.ledger(request.node.name)) == 1
