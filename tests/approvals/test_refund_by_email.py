"""The whole way of one refund: from the customer, by email to a phone, and back."""

import shutil

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.approvals.conftest import AGENTS
from tests.approvals.office import Office
from tests.console.admin.staff import PASSWORD
from tests.mail_server import link_in, mail_server
from tests.servers import ok

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
NOTIFY_BY_EMAIL = """
from channels_app.notifications.models import Target
Target.objects.create(name="mail", kind="email")
"""
# A shop's own chat page, which has nothing but its customer's token.
SHOP_PAGE = """
<link rel="icon" href="data:,"><ol></ol><form><input aria-label="Message"></form>
<script>
const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
async function api(path, body) {
  const options = { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) };
  return (await fetch(`/till/v1/session${path}`, options)).json();
}
let chat;
document.forms[0].onsubmit = async (event) => {
  event.preventDefault();
  const message = document.querySelector("input").value;
  const { sessionId, continuationToken } = chat ?? {};
  chat = await api(chat ? `/${sessionId}` : "", { message, continuationToken });
};
(async function follow() {
  const log = chat && (await api(`/${chat.sessionId}/events?format=json`).catch(() => null));
  const items = log?.events
    ?.filter(({ type, data }) => type === "message.completed" && data.text)
    .map(({ data }) => Object.assign(document.createElement("li"), { textContent: data.text }));
  if (items) document.querySelector("ol").replaceChildren(...items);
  setTimeout(follow, 200);
})();
</script>
"""


@pytest.fixture
def mailbox():
    with mail_server() as box:
        yield box


@pytest.fixture
def site(own_site, mailbox, tmp_path):
    """The till, with a refund that lets the conversation go on."""
    shutil.copytree(AGENTS / "till", tmp_path / "till")
    refund = tmp_path / "till/agent/tools/refund.py"
    refund.write_text(refund.read_text().replace("editable=", "wait=False, editable="))
    site = own_site(tmp_path, mailbox.env)
    site.run_python(NOTIFY_BY_EMAIL)
    Office(site, scripts=None)
    return site


def chat_page(site, page):
    backend = site.agent("till", site.create_token("shop", "chat", "users"))
    token = ok(backend.post("/users/ada/token", json={"name": "Ada Byron"}))["token"]
    page.route("**/shop.html", lambda to: to.fulfill(body=SHOP_PAGE, content_type="text/html"))
    page.goto(f"{site.url}/shop.html#{token}")
    return page


def write(customer, text, reply):
    customer.get_by_label("Message").fill(text)
    customer.keyboard.press("Enter")
    expect(customer.get_by_role("listitem").last).to_have_text(reply)


def test_finance_corrects_a_refund_from_an_email_while_the_server_is_killed(
    site, mailbox, model, new_page, console
):
    console.expect("ERR_CONNECTION", "ERR_EMPTY_RESPONSE")
    customer = chat_page(site, new_page())
    model.add(call("refund", order="A-1", cents=900), say("I have asked finance."))
    write(customer, "Please refund 900 for A-1", "I have asked finance.")
    model.add(say("You are welcome."))
    write(customer, "thanks!", "You are welcome.")

    phone = new_page(**PHONE)
    phone.goto(link_in(mailbox.wait_for("alice@shop.example")))
    phone.get_by_label("Username").fill("alice")
    phone.get_by_label("Password").fill(PASSWORD)
    phone.get_by_role("button", name="Sign in").tap()
    card = phone.get_by_role("article")
    for part in ("Ada Byron", "Please refund 900 for A-1", "Refund 900 of 1200.", "Expires in"):
        expect(card).to_contain_text(part)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.get_by_label("Cents").fill("500")

    site.kill()
    site.start()
    assert site.ledger() == []
    model.add(say("Finance has refunded 500."))
    phone.get_by_role("button", name="Approve").tap()

    expect(card).to_contain_text("You approved this call.")
    expect(card).to_contain_text("Refund 500 of 1200.")
    expect(customer.get_by_role("listitem").last).to_have_text("Finance has refunded 500.")
    [ran] = site.ledger()
    assert (ran["cents"], ran["approval"]["by"]) == (500, "user:alice")
    assert ran["approval"]["requested_input"]["cents"] == 900
    assert "500" in model.requests[-1].messages[-1]["text"]
    assert mailbox.to("olga@shop.example") == []
