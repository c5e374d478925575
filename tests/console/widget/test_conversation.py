import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.documents.samples import picture
from tests.requirements import NODE_MODULES
from tests.servers import ok

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}
REPLY = """Order **A-17** is on its way. See [the tracker](https://example.com/A-17).

| Item | Price |
|---|--:|
| Blue mug | $12 |

1. It leaves today
2. It arrives on `Friday`"""


def serious_faults(page):
    page.evaluate((NODE_MODULES / "axe-core/axe.min.js").read_text())
    found = page.evaluate("axe.run({preload: false})")["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    return [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious]


@pytest.mark.node
@pytest.mark.parametrize("device", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desk", "phone"])
def test_a_whole_conversation_has_no_serious_fault_of_access(new_widget, store, model, device):
    model.add(say(REPLY), call("ask", question="What next?", options=["Move it", "Refund it"]))
    model.add(call("change_address", order="A-17", street="1 Elm St"))
    model.add(call("refund_order", order="A-17"), say("All done."))
    chat = new_widget(**device).sign_in().visit('token-url="/chat-token" heading="Store help"')
    page = chat.page
    chat.button("Open chat").click()
    photo = {"name": "mug.png", "mimeType": "image/png", "buffer": picture("blue")}
    page.locator("input[type=file]").set_input_files(photo)
    chat.say("Where is my order?")
    expect(chat.log.get_by_role("cell", name="Blue mug")).to_be_visible()
    expect(chat.button("Download mug.png").locator("canvas")).to_be_visible()
    expect(page.locator("[aria-live=polite]")).to_contain_text("Order A-17 is on its way.")
    assert len(model.requests[0].files) == 1
    chat.button("Not helpful").click()
    page.get_by_label("What went wrong?").fill("Too late")
    assert serious_faults(page) == []
    chat.button("Send feedback").click()
    expect(chat.log).to_contain_text("Thank you")

    chat.say("Change it")
    chat.button("Move it").click()
    page.get_by_label("Street").fill("2 Oak St")
    assert serious_faults(page) == []
    chat.button("Confirm").click()
    expect(chat.log).to_contain_text("Waiting for approval")
    expect(chat.button("Confirm")).to_have_count(0)
    assert "2 Oak St" in model.requests[-1].messages[-1]["text"]

    [session] = chat.sessions()
    staff, route = store.server.agent("store"), f"/session/{session['sessionId']}/approvals"
    [pending] = ok(staff.get(route))["approvals"]
    ok(staff.post(f"{route}/{pending['callId']}", json={"decision": "approve"}))
    expect(chat.replies.last).to_have_text("All done.")
    page.reload()
    expect(page.locator(".card .state")).to_have_text(["You confirmed this", "Approved"])
    expect(page.locator(".card").first).to_contain_text("2 Oak St")
    expect(chat.said).to_have_text(["Where is my order?", "Change it", "Move it"])
    expect(chat.button("Not helpful").first).to_have_attribute("aria-pressed", "true")
    expect(page.locator("[aria-live=polite]")).to_be_empty()
    assert serious_faults(page) == []
    with page.expect_download() as download:
        chat.button("Download receipt.txt").click()
    assert download.value.path().read_text() == "Refunded A-17"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    rated = store.server.run_python(
        "from sessions.models import Feedback\n"
        f"print(*Feedback.objects.filter(session_id='{session['sessionId']}')"
        ".values_list('rating', 'comment'))"
    )
    assert rated == "('down', 'Too late')"
    chat.button("Earlier conversations").click()
    expect(page.get_by_role("navigation")).to_contain_text("Where is my order?")
    assert serious_faults(page) == []


def test_a_visitor_uses_the_keyboard_and_keeps_conversations_on_signing_in(new_widget, model):
    model.add(say("First reply."), say("Second reply."))
    chat = new_widget()
    page, asked = chat.page, []
    page.on("request", lambda request: asked.append(request.url))
    chat.visit("""greeting="" labels='{"placeholder": "Écrivez"}'""")
    expect(chat.button("Open chat")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(chat.box).to_be_focused()
    expect(chat.box).to_have_attribute("placeholder", "Écrivez")
    page.keyboard.type("One")
    assert not [url for url in asked if "/v1/" in url]
    page.keyboard.press("Enter")
    expect(chat.replies).to_have_text(["First reply."])
    chat.button("New conversation").press("Enter")
    expect(chat.box).to_be_focused()
    page.keyboard.type("Two\n")
    expect(chat.replies).to_have_text(["Second reply."])
    page.keyboard.press("Escape")
    expect(chat.button("Open chat")).to_be_focused()

    chat.sign_in().visit('token-url="/chat-token" inline greeting=""')
    expect(chat.replies).to_have_text(["Second reply."])
    assert len(chat.sessions()) == 2
    page.locator("agent-chat").evaluate(
        "node => node.style.setProperty('--agent-chat-accent', 'teal')"
    )
    expect(chat.said).to_have_css("background-color", "rgb(0, 128, 128)")
    chat.button("Earlier conversations").click()
    page.get_by_role("navigation").get_by_text("One").click()
    expect(chat.replies).to_have_text(["First reply."])


@pytest.mark.node
def test_a_cited_passage_can_be_opened(new_widget, model):
    model.add(call("search_knowledge", query="parcel"), say("Three days [1]."))
    chat = new_widget().sign_in().visit()
    chat.say("How long does it take?")
    chat.log.get_by_text("[1] Delivery").click()
    expect(chat.log.get_by_text("A parcel takes three days.")).to_be_visible()
    assert serious_faults(chat.page) == []


def test_a_token_may_come_by_post_or_from_the_page_for_an_agent_that_is_named(
    new_widget, store, model, console
):
    console.expect("status of 405")
    model.add(say("One."), say("Two."))
    chat = new_widget().sign_in()
    chat.visit(f'token-url="/by-post" agent-url="{store.server.url}/store/" inline greeting=""')
    chat.say("Hello")
    expect(chat.replies).to_have_text(["One."])

    chat.visit('inline greeting=""').page.locator("agent-chat").evaluate(
        "node => { node.getToken = async () => (await fetch('/chat-token')).json() }"
    )
    expect(chat.replies).to_have_text(["One."])
    chat.say("Again")
    expect(chat.replies).to_have_text(["One.", "Two."])
    assert len(chat.sessions()) == 1
