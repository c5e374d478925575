import json
from contextlib import closing

import httpx
import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.console.playground.driver import Playground
from tests.servers import error_of, ok

HTML = {"Accept": "text/html"}
PASSWORD = "a long pass phrase"
PEOPLE = f"""
import json
from django.contrib.auth.models import Permission, User
from agentserve.access.tokens import create_token

User.objects.create_superuser("operator", password={PASSWORD!r})
reader = User.objects.create_user("reader", password={PASSWORD!r}, is_staff=True)
viewing = Permission.objects.get(content_type__app_label="agent_sessions", codename="view_session")
reader.user_permissions.add(viewing)
print(json.dumps({{name: create_token(name, ["chat", "tools"])[1] for name in ("one", "other")}}))
"""


@pytest.fixture(scope="module")
def guarded(make_site):
    with closing(make_site(public_url="http://agents.example")) as site:
        site.tokens = json.loads(site.run_python(PEOPLE))
        yield site


def get(site, path, token=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(site.url + path, headers=headers, trust_env=False, verify=False)


def sign_in_as_staff(page, name):
    page.get_by_role("link", name="Sign in as staff").click()
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(PASSWORD)
    page.keyboard.press("Enter")


@pytest.mark.browser
def test_a_token_signs_a_browser_in_with_its_own_rights_only(page, guarded, model, console):
    console.expect("status of 401")
    model.add(call("refund", order="D-1", cents=5))
    playground = Playground(page, guarded).open()
    playground.use_token("wrong")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    playground.use_token(guarded.tokens["one"])

    playground.start("Refund D-1")

    expect(playground.text("Waiting for someone who may approve.")).to_be_visible()
    expect(playground.button("Approve")).to_have_count(0)
    (cookie,) = [c for c in page.context.cookies() if c["name"].endswith("_token")]
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    # To a browser, localhost is another site than 127.0.0.1.
    session_url = page.url
    page.goto(guarded.url.replace("127.0.0.1", "localhost"))
    page.evaluate("url => location.assign(url)", session_url)
    expect(playground.messages).to_have_text(["Refund D-1"])
    playground.open(view="tools", tool="refund")
    expect(playground.text("needs the right to approve")).to_be_visible()
    expect(playground.button("Approve and run")).to_have_count(0)
    playground.button("Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.mark.browser
def test_staff_are_offered_what_their_permissions_allow(new_page, guarded, model, console):
    console.expect("status of 401")
    model.add(call("refund", order="D-2", cents=5), say("Refunded."))
    chat = guarded.agent(token=guarded.tokens["one"]).start("Refund D-2")
    reader, operator = (Playground(new_page(), guarded).open(chat) for _ in range(2))
    sign_in_as_staff(reader.page, "reader")
    sign_in_as_staff(operator.page, "operator")

    expect(reader.card("Approval of refund")).to_be_visible()
    expect(reader.page.get_by_role("main").get_by_role("button")).to_have_count(0)
    expect(reader.box).to_have_count(0)
    expect(reader.page.get_by_role("link", name="Approvals inbox")).to_have_count(0)
    expect(operator.page.get_by_role("link", name="Approvals inbox")).to_be_visible()
    operator.button("Approve").click()

    expect(reader.card("Tool call refund")).to_contain_text("Approved by user:operator")
    expect(reader.replies).to_have_text(["Refunded."])


def test_no_page_or_fragment_shows_a_session_to_another_caller(guarded, model):
    model.add(say("Noted."))
    owner, other = guarded.tokens["one"], guarded.tokens["other"]
    chat = guarded.agent(token=owner).start("A private matter")
    chat.settle()

    for part in ("", "/entries", "/step", "/sessions"):
        path = f"/shop/playground{part}?sessionId={chat.id}&event=1"
        assert "A private matter" in get(guarded, path, owner).text
        assert "A private matter" not in get(guarded, path, other, **HTML).text
        assert error_of(get(guarded, path)) == (401, "unauthenticated")
    assert get(guarded, f"/shop/playground?sessionId={chat.id}", other, **HTML).status_code == 403


def test_pages_name_the_public_url(guarded):
    page = get(guarded, "/shop/playground?view=agent", guarded.tokens["one"])

    assert "http://agents.example/shop/v1" in page.text


@pytest.mark.parametrize("target", ["//elsewhere.example", "https://elsewhere.example", "/\\a.b"])
def test_signing_in_never_leads_off_the_server(site, target):
    answer = get(site, str(httpx.URL("/playground/sign-in", params={"again": "", "next": target})))

    assert answer.headers["Location"] == "/"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/nowhere", 404, "/nowhere"),
        ("/nobody/playground", 404, "no agent"),
        ("/shop/playground?sessionId=ses_0%00", 404, "ses_0"),
        ("/shop/playground?view=../base", 404, "The views are"),
        ("/shop/playground?event=x", 400, "event"),
        ("/shop/playground?status=x", 400, "status"),
    ],
)
def test_a_wrong_address_gets_a_page_in_a_browser_and_the_envelope_elsewhere(
    site, path, status, cause
):
    page = get(site, path, site.local_token, **HTML)

    assert (page.status_code, page.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert cause in page.text
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert error_of(get(site, path, site.local_token))[0] == status


def test_an_agents_own_url_leads_to_its_playground_and_tells_a_stranger_nothing(site):
    assert get(site, "/shop/", site.local_token, **HTML).headers["Location"] == "/shop/playground"
    for path in ("/shop", "/nobody"):
        assert error_of(get(site, path, **{"X-Forwarded-For": "203.0.113.9"}))[0] == 401
        assert error_of(httpx.post(site.url + path, trust_env=False)) == (404, "not_found")


def test_an_api_route_keeps_the_envelope_for_a_browser(site):
    assert error_of(get(site, "/shop/v1/nowhere", **HTML)) == (404, "not_found")


def test_no_playground_and_no_docs_serve_the_api_alone(own_site):
    site = own_site(playground=False, docs=False)

    for path in (
        "/",
        "/shop/playground",
        "/shop/playground/sessions",
        "/playground/sign-in",
        "/docs",
    ):
        assert get(site, path, **HTML).status_code == 404
    ok(site.agent().get("/info"))


def test_with_no_playground_a_sessions_link_still_leads_to_its_card(own_site, model):
    site = own_site(playground=False)
    site.run_python(ADD_USERS)
    model.add(call("refund", order="B-7", cents=5))
    chat = site.agent().start("Refund B-7")
    chat.wait_for("approval.requested")

    card = log_in_as(site, "approver").read(chat.accepted["playgroundUrl"])

    assert "shop wants to run refund" in card and "Refund B-7" in card
