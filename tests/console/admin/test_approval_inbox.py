import re

import pytest

from agentserve.testing import say
from tests.console.admin.staff import INBOX
from tests.servers import error_of, ok

PHONE = {"viewport": {"width": 390, "height": 844}}


def test_a_late_decider_is_told_who_decided(admin_site, staff, park, model):
    chat = park("once")
    model.add(say("Refunded."))
    ok(staff("approver").submit(f"{INBOX}{chat.pk}/", decision="approve"))
    late = staff("operator").submit(f"{INBOX}{chat.pk}/", decision="deny")
    chat.wait_for("turn.completed")

    assert error_of(late) == (409, "already_resolved")
    assert "approved by user:approver" in late.text
    assert len(admin_site.ledger("once")) == 1


def test_an_approver_sees_the_call_and_what_led_to_it(staff, park):
    park("A-17", message="My mug broke")
    text = staff("approver").read(INBOX)

    assert "shop wants to run refund Return money for a paid order. Order A-17" in text
    assert re.search("Cents 1200 .*Asked by loopback .* Expires in 6 days.* My mug broke", text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\u202eb", "a U+202E b"),
        ("a\u200b\u200b\u200bb", "a U+200B \N{MULTIPLICATION SIGN}3 b"),
        ("a\U000e0041\ufe0f\u3164b", "a U+E0041 U+FE0F U+3164 b"),
        ("a\xa0\r\x1bb", "a U+00A0 U+000D U+001B b"),
        ("naïve 日本 <i>", "naïve 日本 <i>"),
    ],
)
def test_characters_that_hide_are_named(staff, park, text, shown):
    park(text)

    assert f"Order {shown} " in staff("approver").read(INBOX)


def test_a_bad_decision_is_refused_and_the_call_still_waits(staff, park):
    chat, approver = park("bad"), staff("approver")
    path = f"{INBOX}{chat.pk}/"

    for fields in ({}, {"decision": "expire"}, {"decision": "deny", "reason": "x" * 10_001}):
        assert error_of(approver.submit(path, **fields)) == (400, "invalid_request")
    assert error_of(approver.submit(f"{INBOX}{10**30}/", decision="deny")) == (404, "not_found")
    assert error_of(approver.get(f"{INBOX}changes/?open=x")) == (400, "invalid_request")
    assert approver.get(path, params={"decision": "approve"}).status_code == 200
    assert approver.post(path, data={"decision": "approve"}).status_code == 403
    assert len(chat.get("/approvals")["approvals"]) == 1


def test_a_card_whose_session_ended_says_how(staff, park, shop):
    stopped, deleted = park("stopped"), park("deleted")
    stopped.post("/stop")
    shop.delete(deleted.path)

    changes = staff("approver").get(f"{INBOX}changes/", params={"open": [stopped.pk, deleted.pk]})

    assert ok(changes) == {
        "ended": {stopped.pk: "Cancelled by loopback.", deleted.pk: "Its session was deleted."},
        "progress": {},
        "said": {},
        "cards": [],
        "count": 0,
    }


@pytest.mark.browser
def test_on_a_phone_the_inbox_updates_without_moving_or_eating_a_reason(
    admin_site, page_of, park, model, staff
):
    from playwright.sync_api import expect

    first, second = park("first"), park("second")
    page = page_of("approver", INBOX, **PHONE)
    cards = page.get_by_role("article")
    reason = cards.nth(1).get_by_label("Reason")
    reason.fill("Past the thirty")
    place = reason.bounding_box()

    model.add(say("Refunded."))
    ok(staff("operator").submit(f"{INBOX}{first.pk}/", decision="approve"))
    first.wait_for("turn.completed")
    third = park("third")
    expect(cards.first).to_contain_text("Approved by user:operator.")
    expect(cards).to_have_count(3)
    assert reason.bounding_box() == place

    model.add(say("Sorry."))
    page.keyboard.type(" days")
    cards.nth(1).get_by_role("button", name="Deny").click()
    expect(cards.nth(1)).to_contain_text("You denied this call.")
    second.wait_for("turn.completed")
    assert second.wait_for("approval.resolved")["reason"] == "Past the thirty days"
    assert admin_site.ledger("second") == []

    model.add(say("Refunded."))
    cards.last.get_by_role("button", name="Approve").press("Enter")
    third.wait_for("turn.completed")
    assert third.wait_for("approval.resolved")["by"] == "user:approver"
    assert len(admin_site.ledger("third")) == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.browser
def test_a_press_that_comes_too_late_says_who_was_first(page_of, park, console):
    from playwright.sync_api import expect

    chat = park("late")
    page = page_of("approver", INBOX)
    # A tab in the background asks for no news, so its card is stale.
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true}) && null")
    chat.post("/stop")
    console.expect("status of 409")

    page.get_by_role("button", name="Approve", exact=True).click()

    expect(page.get_by_text("Too late. The approval was cancelled by loopback.")).to_be_visible()
