"""A setting stays as it was chosen, so that nothing runs for real by surprise."""

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say

pytestmark = pytest.mark.browser


def test_dry_run_and_as_of_last_until_they_are_changed(playground, page, site, model):
    dry_run, as_of = page.get_by_label("Dry run"), page.get_by_label("As of")
    playground.open()
    dry_run.check()
    as_of.check()
    page.get_by_label("Moment").fill("2020-02-03T04:05")
    page.get_by_role("link", name="Tools").click()
    page.get_by_role("link", name="Chat").click()
    page.wait_for_load_state()
    page.reload()

    for _ in range(2):
        expect(dry_run).to_be_checked()
        expect(as_of).to_be_checked()
        expect(page.get_by_label("Moment")).to_have_value("2020-02-03T04:05")
        model.add(call("note", text="kept dry"), say("Noted."))
        playground.start("Note it")
        expect(playground.replies).to_have_text(["Noted."])
        playground.open()
    assert site.ledger("kept dry") == []

    dry_run.uncheck()
    page.reload()
    expect(as_of).to_be_checked()
    expect(dry_run).not_to_be_checked()


def test_typing_in_another_tab_does_not_undo_the_tick(playground, page):
    other = page.context.new_page()
    other.goto(playground.url)
    playground.open()
    page.get_by_label("Dry run").check()
    other.get_by_role("textbox", name="Message", exact=True).fill("Hello")
    page.reload()
    expect(page.get_by_label("Dry run")).to_be_checked()


def test_the_try_form_keeps_a_call_out_of_the_session(playground, page, shop, model):
    model.add(say("Hello."))
    chat = shop.start("Hi")
    chat.settle()
    playground.open(chat, view="tools", tool="note")
    page.get_by_label("In this session").uncheck()
    page.reload()
    expect(page.get_by_label("In this session")).not_to_be_checked()
