"""Each snippet of the admin's "Use it" tab, and the playground's curl command, run as copied."""

import json
import os
import subprocess
import sys
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from agentserve.testing import say
from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.console.widget import customer_site
from tests.requirements import NODE_MODULES

pytestmark = pytest.mark.browser

# What a browser does by itself: it finds /chat-token on the site, and sends the login's cookie.
AS_A_PAGE = """
const plainFetch = fetch;
globalThis.fetch = (url, options) => url.startsWith("/")
  ? plainFetch(process.env.SITE + url, { headers: { Cookie: "user=" + process.env.CUSTOMER } })
  : plainFetch(url, options);
"""


@pytest.fixture(scope="module")
def admin(store):
    store.server.run_python(ADD_USERS)
    return log_in_as(store.server, "root")


@pytest.fixture
def new_admin_page(new_page, store, admin):
    def open(path, **options):
        page = new_page(permissions=["clipboard-read", "clipboard-write"], **options)
        admin.share_login(page)
        page.goto(store.server.url + path)
        return page

    return open


@pytest.fixture
def tab(new_admin_page):
    page = new_admin_page("/admin/agents/store/")
    page.get_by_role("link", name="Use it").click()
    page.wait_for_url("**/use/")  # This also waits for the script behind the Copy buttons.
    return page


def copy(tab, snippet):
    button = tab.locator(f"[data-copy={snippet}]")
    button.click()
    expect(button).to_have_text("Copied")
    return tab.evaluate("navigator.clipboard.readText()")


def make_token(tab, link):
    address = tab.url
    tab.get_by_role("link", name=link, exact=True).click()
    expect(tab.get_by_label("Agent")).to_have_value("store")
    tab.get_by_label("Name").fill(uuid4().hex)
    tab.get_by_role("button", name="Create token").click()
    token = tab.locator("#token").inner_text()
    tab.goto(address)
    return token


def run(*command, token="", **env):
    env = os.environ | env | {"no_proxy": "*", "AGENTSERVE_BEARER_TOKEN": token}
    done = subprocess.run(command, env=env, cwd=NODE_MODULES.parent, capture_output=True, text=True)
    return done.stderr if done.returncode else done.stdout


def test_the_calls_for_a_program_work_with_the_token_that_the_tab_makes(tab, model):
    expect(tab.locator("pre"), "Each snippet needs a test here.").to_have_count(7)
    token, python = make_token(tab, "Make a token"), (sys.executable, "-Pc")
    model.add(say("By curl."), say("By Python."), say("By openai."))
    answer = json.loads(run("sh", "-c", copy(tab, "curl"), token=token))
    assert answer["choices"][0]["message"]["content"] == "By curl."
    assert run(*python, copy(tab, "python"), token=token) == "By Python.\n"
    assert run(*python, copy(tab, "openai"), token=token) == "By openai.\n"


def test_the_tab_fits_a_phone(tab):
    tab.set_viewport_size({"width": 375, "height": 700})
    expect(tab.locator("pre").first).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_backends_token_makes_a_customers_token(tab, store):
    token = make_token(tab, "Make a token for your backend")
    made = json.loads(run("sh", "-c", copy(tab, "user_token"), token=token))
    assert made["userId"] == "42"
    assert store.server.agent("store", made["token"]).get("/sessions").is_success


@pytest.mark.parametrize("snippet", ["widget", "visitor_widget"])
def test_the_widgets_two_lines_chat_on_another_site(tab, new_widget, model, monkeypatch, snippet):
    monkeypatch.setattr(customer_site, "PAGE", "<!doctype html>" + copy(tab, snippet))
    model.add(say("By the widget."))
    widget = (new_widget().sign_in() if snippet == "widget" else new_widget()).visit()
    widget.page.get_by_role("button").click()
    widget.say("Hello")
    expect(widget.replies.last).to_have_text("By the widget.")


@pytest.mark.node
def test_the_ai_sdks_chat_gets_a_reply(tab, store, model):
    model.add(say("By the AI SDK."))
    script = f"{AS_A_PAGE}\n{copy(tab, 'ai_sdk')}\nconsole.log(chat.lastMessage.parts.at(-1).text);"
    printed = run("node", "--input-type=module", "-e", script, SITE=store.url, CUSTOMER=uuid4().hex)
    assert printed == "By the AI SDK.\n"


def test_the_playgrounds_curl_has_a_credential_or_says_how_to_get_one(new_admin_page, store):
    def copied(**options):
        page = new_admin_page("/store/playground?view=tools&tool=refund_order", **options)
        page.get_by_label("order", exact=True).fill("7")
        page.get_by_role("button", name="Copy as curl").click()
        expect(page.locator("#announcer")).to_have_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    on_this_machine = copied()
    assert store.server.local_token not in on_this_machine
    assert json.loads(run("sh", "-c", on_this_machine))["ok"]

    through_a_proxy = copied(extra_http_headers={"Via": "1.1 proxy"})
    assert "token/add/?agent=store&scopes=chat&scopes=tools" in run("sh", "-c", through_a_proxy)
    token = store.server.create_token("for-curl", "chat", "tools", "approve")
    assert json.loads(run("sh", "-c", through_a_proxy, token=token))["ok"]
