"""No text is lost or doubled, whatever happens to the page, the line, the token or the server."""

import threading

import pytest
from playwright.sync_api import expect

from agentserve.testing import fail, say
from tests.servers import eventually

pytestmark = pytest.mark.browser


def test_a_signed_in_user_chats_through_a_reload_and_a_killed_server(
    new_widget, store, model, console
):
    console.expect("net::ERR_")
    reloaded, killed = threading.Event(), threading.Event()
    model.add(say("One two three.", hold=reloaded), say("Lost words.", hold=killed))
    model.add(say("Four five."), say("Six."))
    chat = new_widget().sign_in().visit()
    chat.say("First")
    expect(chat.replies).to_have_text(["One"])
    chat.box.fill("Second")
    chat.page.reload()
    expect(chat.replies).to_have_text(["One"])
    expect(chat.box).to_have_value("Second")
    reloaded.set()
    expect(chat.replies).to_have_text(["One two three."])

    chat.box.press("Enter")
    expect(chat.replies).to_have_text(["One two three.", "Lost"])
    store.server.kill()
    try:
        killed.set()
        chat.say("Third")
        expect(chat.page.get_by_role("status")).to_have_text("Reconnecting…")
    finally:
        store.server.start()
    expect(chat.replies).to_have_text(["One two three.", "Four five.", "Six."])
    expect(chat.said).to_have_text(["First", "Second", "Third"])
    expect(chat.page.get_by_role("status")).to_have_count(1)
    expect(chat.page.get_by_role("status")).to_be_empty()
    assert len(chat.sessions()) == 1


def test_a_message_whose_answer_is_lost_arrives_once_after_a_reload(new_widget, model, console):
    console.expect("net::ERR_")
    model.add(say("Got it."))
    chat = new_widget().sign_in().visit()
    chat.page.route("**/v1/session", lambda route: (route.fetch(), route.abort()), times=1)
    chat.page.evaluate("Math.random = () => 1000")  # It would otherwise try again by itself.
    chat.say("Hello")
    expect(chat.page.get_by_role("status")).to_have_text("Reconnecting…")
    assert len(chat.sessions()) == 1
    chat.page.reload()
    expect(chat.replies).to_have_text(["Got it."])
    expect(chat.said).to_have_text(["Hello"])
    assert len(chat.sessions()) == 1


def test_an_expired_token_is_replaced_but_never_by_another_users(
    new_widget, store, model, console, monkeypatch
):
    console.expect("status of 401")
    monkeypatch.setattr(store, "token_seconds", 3)
    hold = threading.Event()
    model.add(say("Before and after.", hold=hold))
    chat = new_widget().sign_in().visit()
    chat.say("Hello")
    expect(chat.replies).to_have_text(["Before"])
    given = store.tokens_given
    eventually(lambda: store.tokens_given > given)
    hold.set()
    expect(chat.replies).to_have_text(["Before and after."])
    chat.box.fill("A private draft")
    chat.sign_in()
    expect(chat.said).to_have_count(0)
    expect(chat.box).to_have_value("")


def test_stop_and_retry_show_the_message_once(new_widget, model):
    hold = threading.Event()
    model.add(say("Too slow.", hold=hold), fail(401, "secret reason"), say("At last."))
    chat = new_widget().sign_in().visit()
    chat.say("Hello")
    expect(chat.replies).to_have_text(["Too"])
    chat.button("Stop").click()
    expect(chat.log).to_contain_text("The reply was stopped.")
    hold.set()
    chat.button("Retry").click()
    expect(chat.log).to_contain_text("The agent could not answer.")
    chat.button("Retry").click()
    expect(chat.replies.last).to_have_text("At last.")
    expect(chat.said).to_have_text(["Hello"])
    expect(chat.log).not_to_contain_text("could not answer")


def test_a_refused_message_stays_in_the_box(new_widget, console):
    console.expect("status of 401")
    chat = new_widget().visit()
    expect(chat.page.get_by_role("alert")).to_have_text("Sign in to chat.")
    chat.say("Keep this")
    expect(chat.page.get_by_role("alert")).to_have_text("Sign in to chat.")
    expect(chat.box).to_have_value("Keep this")

    console.expect("status of 413")
    chat.sign_in().say("x" * 20_001)
    expect(chat.page.get_by_role("alert")).to_have_text(
        "The limit is 20,000 characters. Send less."
    )
    assert len(chat.box.input_value()) == 20_001
    expect(chat.said).to_have_count(0)
