import pytest
from playwright.sync_api import expect

from agentserve.testing import call, calls, say
from tests.console.playground.driver import Playground

pytestmark = pytest.mark.browser


def test_the_list_follows_new_sessions_and_narrows_by_search_and_status(
    playground, page, shop, model
):
    model.add(say("Hi."), call("refund", order="C-1", cents=5))
    shop.start("Quince jam").settle()
    playground.open()
    parked = shop.start("Quince refund")
    expect(playground.sessions.first).to_contain_text("Quince refund Needs approval")

    page.get_by_label("Search sessions").fill("quince")
    expect(playground.sessions).to_contain_text(["Quince refund", "Quince jam"])
    expect(playground.sessions).to_have_count(2)
    page.get_by_label("Status").select_option("Needs approval")
    expect(playground.sessions).to_have_count(1)
    playground.sessions.click()

    expect(playground.card("Approval of refund")).to_be_visible()
    expect(page.get_by_label("Search sessions")).to_have_value("quince")
    assert playground.session_id == parked.id


def test_the_trace_grows_live_and_each_step_has_a_url(playground, page, shop, model):
    usage = {"input_tokens": 1500, "output_tokens": 20}
    model.add(call("refund", order="C-2", cents=5), say("Refunded.", usage=usage))
    chat = shop.start("Refund C-2")
    call_id = chat.wait_for("approval.requested")["callId"]
    playground.open(chat, view="trace")

    chat.decide(call_id, "approve")

    steps = page.locator(".span")
    expect(steps).to_contain_text(
        ["10 in", "Approval of refund", "refund", "1,500 in, 20 out", "Turn completed"]
    )
    expect(page.locator("#totals")).to_contain_text("1,510")
    steps.filter(has_text="1,500 in").click()
    expect(playground.inspector).to_contain_text('"type": "message.completed"')
    page.goto(page.url)
    expect(playground.inspector.locator(".prompt")).to_contain_text(
        "You look after a shop's orders."
    )
    expect(playground.inspector.locator(".prompt")).to_contain_text('{"refunded": 5}')
    page.get_by_role("link", name="Next event").click()
    expect(playground.inspector).to_contain_text('"type": "turn.completed"')


def test_a_long_session_opens_at_its_end_and_gives_earlier_steps_on_request(
    playground, shop, model
):
    orders = [f"C-{number}" for number in range(100, 170)]
    model.add(calls(*(call("lookup", order=order) for order in orders)), say("All found."))
    chat = shop.start("Find them all")
    chat.settle()
    playground.open(chat)
    expect(playground.replies).to_be_in_viewport()
    expect(playground.messages).to_have_count(0)

    playground.button("Show earlier steps").click()

    expect(playground.messages).to_have_text(["Find them all"])
    expect(playground.page.locator(".call-summary")).to_have_text([f'order: "{o}"' for o in orders])
    expect(playground.button("Show earlier steps")).to_be_hidden()


def test_deleting_a_session_tells_its_other_tabs(playground, page, site, shop, model, console):
    console.expect("status of 404")
    model.add(say("Hi."))
    chat = shop.start("Forget me")
    chat.settle()
    other = Playground(page.context.new_page(), site).open(chat)
    page.on("dialog", lambda dialog: dialog.accept())

    playground.open(chat).button("Delete session").click()

    expect(other.text("This session was deleted.")).to_be_visible()
    assert shop.get(chat.path).status_code == 404


def test_the_keyboard_alone_sends_approves_and_inspects(playground, page, site, model):
    def reach(name, key="Shift+Tab"):
        target = page.get_by_label(name, exact=True).or_(playground.button(name))
        expect(target).to_be_visible()
        for _ in range(12):
            page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return target
        pytest.fail(f"{key} does not reach {name}")

    model.add(call("refund", order="C-3", cents=5), say("Refunded."))
    playground.open()
    expect(playground.box).to_be_focused()
    page.keyboard.type("Refund")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("C-3\n")
    reach("Approve")
    page.keyboard.press("Enter")
    link = reach("Inspect reply", "Tab")
    page.keyboard.press("Enter")
    expect(playground.inspector).to_be_focused()
    page.keyboard.press("Escape")

    expect(link).to_be_focused()
    expect(page.locator("#announcer")).to_have_text("Refunded.")
    assert model.requests[0].messages[0]["text"] == "Refund\nC-3"


def test_a_phone_fits_every_view_and_shares_the_admins_theme(new_page, site, shop, model):
    long = "x" * 300
    model.add(call("lookup", order=long), say(f"{long}\n\n```\n{long}\n```"))
    chat = shop.start(long)
    chat.settle()
    page = new_page(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    playground = Playground(page, site)
    too_wide = "boxes => boxes.filter(box => box.scrollWidth > 390).length"

    for view in ("chat", "trace", "tools", "agent"):
        playground.open(chat, view=view)
        assert page.locator("html, .scroller").evaluate_all(too_wide) == 0, view
    expect(playground.sessions).to_have_count(0)
    playground.button("Sessions").tap()
    expect(playground.sessions.first).to_be_visible()
    playground.button("Theme: auto").tap()
    page.reload()

    expect(page.locator("html")).to_have_class("dark")
    assert page.evaluate("localStorage.adminTheme") == '"dark"'
