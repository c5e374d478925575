"""examples/shop-support, with its shop and its agent running as the README says."""

import json
import re
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from scripts.sample_shop import PASSWORD, sample_shop
from tests.console.admin.staff import INBOX, AdminClient
from tests.console.widget.conftest import Widget
from tests.examples.record import EXAMPLES
from tests.servers import Chat, data, error_of, ok

PHOTO = EXAMPLES / "shop-support/fixtures/broken-mug.png"
# An agent with a budget needs a model with a price. The scripted model answers in its place.
PRICED = {"AGENTSERVE_MODEL": "openai:gpt-4o"}

REFUND_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
from agent.tools.refund import refund
from agentserve import Context, File, ToolError, User
from agentserve.sdk.approvals import Approved
from shop.models import Order

def attempt(key, approval=Approved("user:finance1")):
    photo = File(b"GIF89a", name="a.gif")
    ctx = Context(call_id=key, user=User("1"), files=[photo], approval=approval)
    try:
        return refund(ctx, 1004, 1500, "Torn.")
    except ToolError:
        return None

assert attempt("unapproved", None) is None
assert attempt("first") == attempt("first") == "Refunded $15.00 of Order 1004."
with ThreadPoolExecutor(8) as pool:
    assert len([each for each in pool.map(attempt, "abcdefgh") if each]) == 1
assert attempt("first") == "Refunded $15.00 of Order 1004."
order = Order.objects.get(pk=1004)
print(order.refunded_cents, order.refunds.count())
"""


@pytest.fixture(scope="module")
def running(make_site, tmp_path_factory):
    with (
        sample_shop(tmp_path_factory.mktemp("template") / "support") as shop,
        closing(make_site(shop.folder, PRICED, dev=True)) as site,
        shop.serving(site.url),
    ):
        site.manage("loaddata", str(shop.folder / "fixtures/finance.json"))
        yield SimpleNamespace(shop=shop, site=site)


def as_customer(running, user_id):
    return running.site.agent("support", **{"X-Agent-User": user_id})


def told(model):
    return model.requests[-1].messages[-1]["text"]


@pytest.mark.browser
def test_a_customer_asks_about_an_order_and_a_policy_and_gets_a_refund(running, new_page, model):
    chat = Widget(page := new_page(), None)
    running.shop.open_chat(page, "customer1")
    expect(page.get_by_role("heading", level=2, name="Order")).to_have_text(
        ["Order 1004", "Order 1002", "Order 1001"]
    )

    model.add(call("my_orders"), say("It has shipped."))
    chat.say("Where is my kettle?")
    expect(chat.replies.last).to_have_text("It has shipped.")
    assert [each["number"] for each in json.loads(told(model))] == [1004, 1002, 1001]

    model.add(call("search_knowledge", query="broken"), say("Send a photo [1]."))
    chat.say("What if something is broken?")
    chat.log.get_by_text("[1] Damaged items").click()
    expect(page.locator(".passage")).to_be_visible()
    expect(page.locator(".passage")).to_have_text(re.compile(r"^If something .* send it back\.$"))

    model.add(call("refund", order=1001, cents=1400, reason="<b>Broken</b>"), say("I have asked."))
    page.locator("input[type=file]").set_input_files(PHOTO)
    chat.say("Refund my mug.")
    expect(chat.replies.last).to_have_text("I have asked.")
    expect(chat.log).to_contain_text("Waiting for approval")
    assert len(model.requests[-1].files) == 1
    model.add(say("Not yet."))
    chat.say("Any news?")
    expect(chat.replies.last).to_have_text("Not yet.")

    finance = new_page()
    finance.goto(running.site.url + INBOX)
    finance.get_by_label("Username").fill("finance1")
    finance.get_by_label("Password").fill(PASSWORD)
    finance.keyboard.press("Enter")
    card = finance.get_by_role("article")
    expect(card).to_contain_text("Refund $14.00 of Order 1001, which is delivered: Blue mug")
    expect(card.get_by_role("link", name=PHOTO.name).locator("img")).to_have_js_property(
        "naturalWidth", 480
    )
    model.add(say("Finance approved $10.00."))
    card.get_by_label("Cents").fill("1000")
    card.get_by_role("button", name="Approve", exact=True).click()
    expect(chat.replies.last).to_have_text("Finance approved $10.00.")

    page.reload()
    order = page.get_by_role("article", name="Order 1001")
    expect(order.locator(".refund td")).to_have_text(["Refunded: <b>Broken</b> Photo", "$10.00"])
    address = running.shop.url + order.get_by_role("link", name="Photo").get_attribute("href")
    assert page.request.get(address).body() == PHOTO.read_bytes()

    running.shop.open_chat(other := new_page(), "customer2")
    expect(other.get_by_role("heading", level=2, name="Order")).to_have_text(["Order 1003"])
    assert other.request.get(address).status == 404


def test_nobody_gets_a_token_or_a_page_without_signing_in(running):
    with httpx.Client(base_url=running.shop.url, trust_env=False) as stranger:
        assert stranger.get("/chat-token").status_code == 401
        for path in ("/", "/refunds/1/photo"):
            assert stranger.get(path).headers["Location"].startswith("/sign-in")


@pytest.mark.parametrize(
    ("user", "step", "refusal"),
    [
        ("2", call("my_orders", number=1002), "has no order 1002"),
        ("2", call("my_orders", number=10**30), "has no order 1000"),
        ("2", call("refund", order=1002, cents=100, reason="Mine."), "has no order 1002"),
        ("2", call("refund", order=1003, cents=5601, reason="More."), "At most $56.00"),
        ("2", call("refund", order=1003, cents=-1, reason="Less."), "greater than 0"),
        ("2", call("refund", order=1003, cents=100, reason="Unseen."), "attach a photo"),
        ("customer1", call("my_orders"), "signed in to the shop"),
        (None, call("my_orders"), "signed in to the shop"),
    ],
)
def test_a_call_that_cannot_succeed_is_refused_and_finance_is_not_asked(
    running, model, user, step, refusal
):
    model.add(step, say("No."))
    caller = as_customer(running, user) if user else running.site.agent("support")
    assert data(caller.start("Please.").settle(), "approval.requested") == []
    assert refusal in told(model)


def test_finance_sees_only_the_cards_files_and_cannot_raise_a_refund_past_what_was_paid(
    running, model
):
    def with_photo(*steps):
        model.add(*steps)
        customer, files = (
            as_customer(running, "2"),
            {"attachments": (PHOTO.name, PHOTO.read_bytes())},
        )
        chat = Chat(customer, ok(customer.post("/session", data={"message": "Hi"}, files=files)))
        return chat, data(chat.settle(), "message.received")[0]["attachments"][0]["id"]

    chat, shown = with_photo(call("refund", order=1003, cents=100, reason="Bent."), say("Asked."))
    _, elsewhere = with_photo(say("Nice."))
    card = INBOX + running.site.run_python(
        f"from sessions.models import Approval\nprint(Approval.objects.get(session={chat.id!r}).pk)"
    )
    running.site.run_python(
        "from django.contrib.auth.models import User\n"
        "password = User.objects.get(username='finance1').password\n"
        "User.objects.create(username='root', password=password, is_staff=True, is_superuser=True)"
    )
    with AdminClient(running.site.url) as finance, AdminClient(running.site.url) as outsider:
        assert outsider.get(f"{card}/files/{shown}").status_code == 302
        finance.sign_in("finance1", PASSWORD)
        outsider.sign_in("root", PASSWORD)
        assert finance.get(f"{card}/files/{shown}").content == PHOTO.read_bytes()
        assert finance.get(f"{card}/files/{elsewhere}").status_code == 404
        assert outsider.get(f"{card}/files/{shown}").status_code == 404

        model.add(say("It failed."))
        ok(finance.submit(f"{card}/", decision="approve", **{"input.cents": "5601"}))
    chat.wait_for("turn.completed", 2)
    assert "At most $56.00" in str(model.requests[-1].messages)


def test_a_refund_that_runs_again_or_beside_others_never_pays_twice_or_too_much(running):
    assert running.shop.manage("shell", "-v0", "-c", REFUND_AT_ONCE).split() == ["3000", "2"]


def test_one_customers_spent_budget_does_not_stop_another(running, model):
    model.add(say("A long reply.", usage={"input_tokens": 10, "output_tokens": 60_000}), say("Hi."))
    (spender := as_customer(running, "7")).start("Hello").settle()
    assert error_of(spender.post("/session", json={"message": "More"})) == (429, "budget_exhausted")
    assert data(as_customer(running, "8").start("Hello").settle(), "turn.completed")


def test_the_migrations_match_the_models_and_sample_data_spares_a_shop_in_use(running):
    running.shop.manage("makemigrations", "--check", "--dry-run")
    assert "no sample data was added" in running.shop.manage("sample_data")
    assert "db.sqlite3" in (running.shop.folder / ".gitignore").read_text().split()
