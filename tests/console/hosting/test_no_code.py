"""From an empty server to a support agent on a customer's screen, with only a browser."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.apis.shop_api import shop_api
from tests.console.admin.staff import PASSWORD, printed_link
from tests.console.hosting.test_browser import BUILD, expect_live, follow, press, unfold
from tests.console.hosting.test_editor import DraftChat
from tests.console.widget.conftest import Widget
from tests.console.widget.customer_site import CustomerSite
from tests.knowledge.library import POLICIES

pytestmark = [pytest.mark.browser, pytest.mark.timeout(400)]


@pytest.fixture
def store(own_site, tmp_path):
    """The company's site, with its `api` and an empty `server`."""
    with CustomerSite() as site, shop_api() as site.api:
        site.server = own_site(tmp_path)
        yield site
        site.shutdown()


def test_someone_who_writes_no_code_builds_tries_and_publishes_a_support_agent(
    store, new_page, model
):
    page = new_page(base_url=store.server.url)
    page.goto(printed_link(store.server, "/setup"))
    page.get_by_label("Username").fill("owner")
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    press(page, "Create and sign in")

    follow(page, "New agent")
    page.get_by_label("Slug").fill("store")
    page.get_by_label("Instructions").fill("Help our customers.")
    # Visitors always have a budget, and the scripted model has no listed price.
    page.locator("#id_model").fill("chat:scripted")
    unfold(page, "host and price")
    page.get_by_label("million input tokens").fill("1")
    page.get_by_label("million output tokens").fill("2")
    unfold(page, "End users")
    page.get_by_label("Origins").fill(store.url)
    page.get_by_label("Let anonymous visitors chat").check()
    press(page, "Create draft")

    follow(page, "APIs")
    follow(page, "Add an API")
    page.locator("#id_name").fill("shop")
    page.get_by_label("Document URL").fill(f"{store.api.url}/openapi.json")
    page.get_by_label("Allow private addresses").check()
    press(page, "Read the document")
    page.get_by_label("Authentication").select_option("bearer")
    page.get_by_label("Key, password or client secret").fill("the-shops-own-key")
    press(page, "Save API")

    follow(page, "Knowledge")
    page.locator("[name=documents]").set_input_files(
        [
            {
                "name": path.rpartition("/")[2],
                "mimeType": "application/octet-stream",
                "buffer": content.encode() if isinstance(content, str) else content,
            }
            for path, content in POLICIES.items()
        ]
    )
    press(page, "Upload")
    expect(page.locator("#documents")).to_contain_text("3 documents", **BUILD)

    chat = DraftChat(page)
    model.add(call("search_knowledge", query="refund"), call("shop__refundOrder", id="T", cents=1))
    model.add(say("Refunded, as it is within 30 days [1]."))
    chat.send("Refund my test order")
    chat.frame.get_by_role("button", name="Approve", exact=True).click(**BUILD)
    expect(chat.frame.get_by_role("list", name="Sources")).to_contain_text("refunds.md")

    follow(page, "Review and publish")
    expect(page.locator(".h-diff summary")).to_contain_text(["shop.toml", "shipping.pdf"])
    press(page, "Publish")
    expect_live(page, 1)
    with page.expect_download() as download:
        follow(page, "Export as folder")
    with zipfile.ZipFile(download.value.path()) as folder:
        assert folder.read("store/agent/knowledge/shipping.pdf") == POLICIES["help/shipping.pdf"]
        assert b"the-shops-own-key" not in folder.read("store/agent/apis/shop.toml")
    follow(page, "Use it")
    [attributes] = re.findall("<agent-chat(.*?)>", page.locator("#visitor_widget").inner_text())

    widget = Widget(new_page(), store).visit(attributes)
    widget.button("Open chat").click()
    model.add(call("search_knowledge", query="parcel"), say("It takes three days [1]."))
    widget.say("When does my parcel come?")
    widget.log.get_by_text("[1] shipping, page 2").click(**BUILD)
    expect(widget.log.get_by_text("A parcel takes three days.")).to_be_visible()

    model.add(call("shop__refundOrder", id="A-17", cents=1200), say("You have your refund."))
    widget.say("Refund order A-17")
    expect(widget.log).to_contain_text("Waiting for approval")
    assert len(store.api.requests) == 1
    page.get_by_role("link", name="Inbox").first.click()
    press(page, "Approve")
    expect(widget.replies.last).to_have_text("You have your refund.")
    _, refund = store.api.requests
    assert (refund.target, refund.json) == ("/api/orders/A-17/refund", {"cents": 1200})
    assert refund.headers["Authorization"] == "Bearer the-shops-own-key"
