import threading

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, fail, say
from tests.console.playground.driver import Playground
from tests.servers import data, ok

pytestmark = pytest.mark.browser


def test_a_newcomer_finds_the_agent_and_sees_a_tool_call_and_a_streamed_reply(
    playground, page, site, model
):
    hold = threading.Event()
    pieces = ["It cost ", "**twelve**", " dollars.\n\n```python\nimport shop\n```"]
    model.add(call("lookup", order="A-1"), say("".join(pieces), chunks=pieces, hold=hold))
    site.admit(page).goto(site.url)
    page.get_by_role("link", name="Shop").click()

    playground.start("What did A-1 cost?")
    expect(playground.replies).to_have_text(["It cost"])
    hold.set()

    expect(playground.replies.locator("strong")).to_have_text("twelve")
    expect(playground.replies.locator("pre .hl-kn")).to_have_text("import")
    card = playground.card("Tool call lookup")
    card.locator("summary").click()
    expect(card.locator("pre")).to_contain_text(['"order": "A-1"', '"cents": 1200'])
    expect(card.locator("summary")).to_contain_text("Completed")
    expect(playground.sessions.first).to_contain_text("What did A-1 cost?")


def test_deltas_show_without_waiting_for_the_server_to_render_them(playground, page, shop, model):
    hold = threading.Event()
    model.add(say("One two three", hold=hold))
    chat = shop.start("Count")
    chat.wait_for("message.appended")
    playground.open(chat)
    held = []
    page.route("**/playground/entries?*", lambda route: held.append(route))

    hold.set()

    expect(playground.replies).to_have_text(["One two three"])
    expect(playground.card("Reply")).to_have_attribute("aria-busy", "true")


def test_reasoning_is_folded_until_it_is_opened(playground, shop, model):
    model.add(say("Yes.", reasoning="Let me weigh this."))
    playground.open(shop.start("Well?"))

    expect(playground.replies).to_have_text(["Yes."])
    expect(playground.text("Let me weigh this.")).to_be_hidden()
    playground.text("Reasoning").click()
    expect(playground.text("Let me weigh this.")).to_be_visible()


def test_a_follow_up_queues_behind_the_turn_and_another_interrupts_it(
    playground, site, shop, model
):
    model.add(call("slow_read", gate="page-1"), say("First."), call("slow_read", gate="page-2"))
    playground.open(shop.start("One"))
    expect(playground.card("Tool call slow_read")).to_contain_text("Running")

    playground.send("Two")
    expect(playground.card("Your message").last).to_contain_text("Queued")
    site.open_gate("page-1")
    expect(playground.card("Tool call slow_read")).to_contain_text(["Completed", "Running"])
    # The reply stays under the message that caused it, though it came after the next.
    expect(playground.page.locator(".bubble, .reply .markdown")).to_have_text(
        ["One", "First.", "Two"]
    )

    model.add(call("slow_read", gate="page-3"))
    playground.box.fill("Three")
    playground.button("Interrupt").click()
    expect(playground.card("Tool call slow_read")).to_contain_text(["", "Interrupted", "Running"])
    playground.button("Stop").click()
    expect(playground.text("Stopped")).to_have_count(2)
    expect(playground.button("Stop")).to_be_hidden()


def test_only_the_latest_progress_shows_and_only_while_it_holds(
    playground, shop, model, monkeypatch
):
    hold = threading.Event()
    model.add(fail(500, "Busy", retry_after=0), fail(500, "Busy", retry_after=0))
    monkeypatch.setattr(model, "respond", lambda request: hold.wait(30) and say("There."))
    chat = shop.start("Hello")
    latest = chat.wait_for("turn.progress", 2)["text"]
    playground.open(chat)

    expect(playground.page.locator(".waiting-on")).to_have_text([latest])
    hold.set()
    expect(playground.replies).to_have_text(["There."])
    expect(playground.page.locator(".waiting-on")).to_have_count(0)


def test_a_failed_turn_says_why_shows_its_request_and_is_retried(playground, page, shop, model):
    model.add(fail(401, "That key is wrong"), say("There."))
    playground.open().attach({"name": "bill.txt", "mimeType": "text/plain", "buffer": b"A lamp"})
    session_id = playground.start("Is this paid?")

    expect(page.locator(".outcome .alert")).to_contain_text("That key is wrong")
    page.get_by_role("link", name="Show the request").click()
    expect(playground.inspector.locator(".prompt")).to_contain_text("Is this paid?")
    playground.button("Retry").click()

    expect(playground.replies).to_have_text(["There."])
    expect(playground.button("Retry")).to_be_hidden()
    events = ok(shop.get(f"/session/{session_id}/events?format=json"))["events"]
    sent = [(m["text"], m["attachments"][0]["name"]) for m in data(events, "message.received")]
    assert sent == [("Is this paid?", "bill.txt")] * 2


def test_stop_keeps_the_text_so_far(playground, page, shop, model):
    hold = threading.Event()
    model.add(say("Once upon a time", chunks=["Once upon", " a time"], hold=hold))
    playground.open(shop.start("A story"))
    expect(playground.replies).to_have_text(["Once upon"])

    playground.button("Stop").click()

    expect(playground.card("Reply")).to_contain_text("Unfinished")
    hold.set()
    expect(playground.replies).to_have_text(["Once upon"])
    page.reload()
    expect(playground.replies).to_have_text(["Once upon"])


def test_a_link_to_a_workspace_file_opens_it(playground, page, shop, model):
    model.add(say("See [the report](out/May%20report.md)."))
    playground.open(shop.start("Report", workspaceFiles={"out/May report.md": "Sales rose."}))

    with page.expect_popup() as opened:
        page.get_by_role("link", name="the report").click()

    expect(opened.value.get_by_text("Sales rose.")).to_be_visible()


def test_a_reply_that_was_cut_off_stays_readable_above_its_failure(playground, shop, model):
    model.add(say("Half a", finish="length"))
    playground.open(shop.start("Hello"))

    expect(playground.page.locator(".outcome .alert")).to_contain_text("output limit")
    expect(playground.page.get_by_role("article", name="Reply")).to_contain_text("Half a")


def test_dry_run_as_of_and_files_go_with_the_first_message(new_page, site, shop, model):
    model.add(call("refund", order="A-2", cents=5), say("Done."))
    page = new_page(timezone_id="Asia/Tokyo")
    playground = Playground(page, site).open()
    page.get_by_label("Dry run").check()
    page.get_by_label("As of").check()
    page.get_by_label("Moment").fill("2026-01-31T18:00")
    playground.attach(
        {"name": "order.txt", "mimeType": "text/plain", "buffer": b"\xef\xbb\xbfA-2 broke"}
    )
    expect(playground.button("Remove order.txt")).to_be_visible()

    session_id = playground.start("Refund it")

    expect(playground.replies).to_have_text(["Done."])
    expect(playground.card("Tool call refund")).to_contain_text("Stubbed")
    assert ok(shop.get(f"/session/{session_id}"))["asOf"] == "2026-01-31T09:00:00Z"
    assert "A-2 broke" in model.requests[0].messages[0]["text"]
    assert site.ledger("A-2") == []


def test_a_message_whose_answer_is_lost_is_kept_and_arrives_once(
    playground, page, shop, model, console
):
    console.expect("ERR_FAILED")
    model.add(say("Hello."), say("Got it."))
    chat = shop.start("Hi")
    chat.settle()
    playground.open(chat)

    def lose_the_answer(route):
        if route.request.method == "GET":
            return route.continue_()
        route.fetch()
        route.abort()

    page.route(f"**/v1/session/{chat.id}", lose_the_answer)
    playground.box.fill("Only once")
    playground.box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("safe to send again")
    page.unroute_all()
    page.reload()
    expect(playground.box).to_have_value("Only once")
    playground.box.press("Enter")

    expect(playground.box).to_have_value("")
    assert [d["text"] for d in data(chat.settle(), "message.received")] == ["Hi", "Only once"]


def test_a_fork_goes_on_from_a_reply_or_offers_a_message_for_editing(playground, page, shop, model):
    model.add(say("Red."), say("Blue."), say("Green."))
    chat = shop.start("First")
    chat.settle()
    chat.send("Second").settle()

    playground.open(chat).button("Fork from here").first.click()
    expect(playground.text("Forked from")).to_be_visible()
    expect(playground.replies).to_have_text(["Red."])
    page.get_by_role("link", name="the original session").click()
    playground.button("Edit in a fork").nth(1).click()
    expect(playground.box).to_have_value("Second")
    playground.send("Second, changed")

    expect(playground.replies).to_have_text(["Red.", "Green."])
    assert [m["text"] for m in model.requests[2].messages] == ["First", "Red.", "Second, changed"]
    assert playground.session_id != chat.id


def test_a_restart_in_mid_stream_leaves_no_gap_and_no_repeat(page, own_site, model, console):
    console.expect("ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "WebSocket", "htmx:")
    site, hold = own_site(), threading.Event()
    model.add(call("slow_write", gate="never"), say("Half a reply", hold=hold), say("All of it."))
    playground = Playground(page, site).open()
    playground.start("Go")
    expect(playground.card("Tool call slow_write")).to_contain_text("Running")
    site.kill()
    expect(playground.text("Reconnecting")).to_be_visible()
    site.start()
    expect(playground.replies).to_have_text(["Half"])
    playground.box.fill("Not sent yet")

    site.kill()
    hold.set()
    site.start()

    expect(playground.replies).to_have_text(["All of it."])
    expect(playground.card("Tool call slow_write")).to_contain_text(["Unknown"])
    expect(playground.text("Reconnecting")).to_be_hidden()
    expect(playground.box).to_have_value("Not sent yet")
    expect(page.locator(".turn-usage")).to_be_visible()
    followed = page.locator("#entries").inner_text()
    page.reload()
    assert page.locator("#entries").inner_text() == followed


def test_hostile_text_neither_runs_nor_fetches(playground, page, site, shop, model):
    markup = "<img src=/leak onerror=window.hit=1><script>window.hit=1</script>"
    reply = f"{markup}\n\n![secret]({site.url}/leak) [run](javascript:window.hit=1)"
    model.add(call("lookup", order=markup), say(reply, reasoning=markup, delay=0.02))
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))

    playground.open().start(markup)
    expect(page.locator(".turn-usage")).to_be_visible()

    expect(playground.replies.last).to_contain_text(markup)
    expect(playground.replies.get_by_role("link")).to_have_text(["Image: secret"])
    expect(playground.messages).to_have_text([markup])
    page.get_by_role("link", name="Inspect reply").click()
    expect(playground.inspector).to_contain_text(markup)
    assert page.locator("main img, body script").count() == 0
    assert page.evaluate("window.hit") is None
    assert [url for url in fetched if url.endswith("/leak")] == []
