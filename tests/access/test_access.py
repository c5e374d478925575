import json
from datetime import timedelta

import httpx
import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client
from django.utils import timezone
from websockets.exceptions import InvalidStatus

from agentserve.access.authentication import admit
from agentserve.access.models import Token
from agentserve.access.tokens import create_token, revoke_tokens
from agentserve.testing import call, say
from agentserve.web.errors import Refusal
from tests.channels_app.test_streams import socket_for
from tests.servers import Chat, error_of, ok


@pytest.fixture(scope="module")
def tokens(site):
    """Tokens by name. One comes from the command."""
    script = (
        "import json; from agentserve.access.tokens import create_token as make\n"
        "print(json.dumps({'bob': make('bob', ['chat'])[1], 'twin': make('ann', ['chat'])[1],"
        "'toolsmith': make('toolsmith', ['chat', 'tools'])[1],"
        "'script': make('script', ['tools'])[1], 'scraper': make('scraper', ['metrics'])[1],"
        "'approver': make('approver', ['approve'], 'shop')[1],"
        "'elsewhere': make('elsewhere', ['chat', 'approve'], 'other')[1]}))"
    )
    made = json.loads(site.run_python(script))
    return made | {
        "ann": site.manage("create_token", "ann", "--scope", "chat", "--scope", "deploy")
    }


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example.com"},
        {"Host": "rebound.example.com", "Origin": "http://rebound.example.com"},
        {"Host": "localhost.example.com"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Forwarded-Host": "example.com", "Origin": "http://example.com"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
        {"Authorization": "Bearer wrong"},
    ],
    ids=str,
)
def test_the_local_token_admits_only_direct_loopback_callers(site, headers):
    stranger = site.agent(**headers)
    for method, path in [("POST", "/session"), ("GET", "/info"), ("GET", "/session/x/stream")]:
        assert error_of(stranger.request(method, path)) == (401, "unauthenticated")


def test_a_page_on_another_origin_cannot_open_the_websocket(site, shop, model):
    model.add(say("Hi."))
    chat = shop.start("Go")
    chat.settle()
    with pytest.raises(InvalidStatus):
        socket_for(chat, origin="https://example.com")
    with socket_for(chat, origin=site.url) as socket:
        assert json.loads(socket.recv())["type"] == "session.started"


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("address", "version", "admitted"),
    [
        ("127.0.0.1", "1.1", True),
        ("::1", "1.1", True),
        ("192.0.2.7", "1.1", False),
        ("127.0.0.1", "1.0", False),
    ],
)
def test_the_peer_must_be_on_this_machine_and_speak_http_1_1(rf, address, version, admitted):
    request = rf.get("/", REMOTE_ADDR=address, HTTP_HOST="localhost:3000")
    request.scope = {"http_version": version}
    if admitted:
        assert admit(request).principal == "loopback"
    else:
        with pytest.raises(Refusal, match="needs a credential"):
            admit(request)


def test_every_session_route_checks_the_owner(site, shop, tokens, model):
    model.add(call("refund", order="owned", cents=1))
    chat = site.agent(token=tokens["ann"]).start("Refund")
    call_id = chat.wait_for("approval.requested")["callId"]
    before = chat.events()
    routes = [
        *(("GET", path, None) for path in ("", "/events", "/stream", "/cost", "/events/3/request")),
        ("POST", "", {"continuationToken": chat.token, "message": "Mine"}),
        ("POST", "/stop", None),
        ("POST", "/fork", {"atIndex": 1}),
        ("POST", f"/questions/{call_id}", {"answer": "Yes"}),
        ("DELETE", "", None),
    ]
    for name in ("bob", "twin", "approver", "toolsmith", "script", None):
        other = site.agent(token=tokens.get(name))
        for method, path, body in routes:
            assert error_of(other.request(method, chat.path + path, json=body)) == (
                403,
                "forbidden",
            )
        for link in ({"sessionId": chat.id}, {"continuationToken": chat.token}):
            assert error_of(other.call("lookup", {"order": "1"}, **link)) == (403, "forbidden")
        assert chat.id not in other.get("/sessions").text
        with pytest.raises(InvalidStatus):
            socket_for(Chat(other, chat.accepted), additional_headers=other.headers)
    assert chat.events() == before


def test_deciding_takes_the_approve_scope_for_that_agent(site, tokens, model):
    model.add(call("refund", order="scoped", cents=1), say("Done."))
    chat = site.agent(token=tokens["ann"]).start("Refund")
    call_id = chat.wait_for("approval.requested")["callId"]
    as_ = {name: Chat(site.agent(token=token), chat.accepted) for name, token in tokens.items()}

    for name in ("ann", "bob", "elsewhere"):
        assert error_of(as_[name].decide(call_id, "approve")) == (403, "forbidden")
    assert call_id not in as_["bob"].agent.get("/approvals").text
    assert error_of(as_["bob"].agent.get(f"{chat.path}/approvals")) == (403, "forbidden")
    [own], [others] = (each.get("/approvals")["approvals"] for each in (chat, as_["approver"]))
    assert (own["mayDecide"], others) == (False, own | {"mayDecide": True})
    assert error_of(as_["approver"].agent.post("/session")) == (403, "forbidden")
    ok(as_["approver"].decide(call_id, "approve"))
    assert chat.wait_for("approval.resolved")["by"].startswith("token:approver")
    assert call_id in site.agent("", token=tokens["ann"]).get("/audit").text
    chat.settle()


def test_a_direct_call_is_no_way_round_an_approval(site, shop, tokens):
    chatter = site.agent(**{"X-Agent-Alias-Token": tokens["toolsmith"]})
    assert error_of(chatter.call("refund", {"order": "round", "cents": 1})) == (403, "forbidden")
    assert site.ledger("round") == []
    assert ok(chatter.call("lookup", {"order": "A1"}))["isError"] is False
    done = ok(shop.call("refund", {"order": "round", "cents": 1}))
    assert done["result"] == {"refunded": 1}
    assert done["callId"] in site.agent("", token=tokens["ann"]).get("/audit").text


def test_a_direct_call_needs_the_tools_scope(site, tokens):
    for name in ("bob", "ann", "approver"):
        caller = site.agent(token=tokens[name])
        for tool, input in (("note", {"text": "unscoped"}), ("lookup", {"order": "unscoped"})):
            assert error_of(refused := caller.call(tool, input)) == (403, "forbidden")
            assert "scope tools" in refused.text
    assert site.ledger("unscoped") == []
    assert (
        ok(site.agent(token=tokens["script"]).call("lookup", {"order": "A1"}))["isError"] is False
    )


def test_each_direct_write_that_runs_is_audited(site, tokens, model):
    model.add(say("Hi."))
    smith = site.agent(token=tokens["toolsmith"])
    chat = smith.start("Hello")
    chat.settle()
    alone = ok(smith.call("note", {"text": "private words"}))
    inside = ok(smith.call("note", {"text": "private words"}, sessionId=chat.id))
    ok(smith.call("lookup", {"order": "A1"}))
    dry = site.agent(token=tokens["toolsmith"], **{"X-Agent-Eval": "dry"})
    assert ok(dry.call("note", {"text": "stubbed"}))["stubbed"]

    trail = site.agent("", token=tokens["ann"]).get("/audit")
    own = [each for each in ok(trail)["entries"] if each["actor"].startswith("token:toolsmith")]
    assert [(e["action"], e["detail"]["callId"], e["detail"]["sessionId"]) for e in own] == [
        ("tool.call", inside["callId"], chat.id),
        ("tool.call", alone["callId"], None),
    ]
    assert "private words" not in trail.text


@pytest.mark.parametrize("name", ["approver", "scraper", "script"])
def test_a_narrow_token_is_not_shown_the_instructions(site, tokens, name):
    whole = ok(site.agent(token=tokens["bob"]).get("/info"))
    words, tool = whole["instructions"][:20], "slow_write"
    narrow, page = site.agent(token=tokens[name]), f"{site.url}/shop/playground"
    views = ("chat", "trace", "files", "tools", "channels", "evals", "agent")
    places = ["/info", "/openapi.json", *(f"{page}?view={view}" for view in views)]

    shown = "".join(narrow.get(place).text for place in places)

    assert words in site.agent(token=tokens["bob"]).get(f"{page}?view=agent").text
    assert words not in shown and (tool in shown) == (name == "script")
    assert ok(narrow.get("/info")).keys() == {
        *("ok", "slug", "name", "description", "generation", "tools")
    }
    assert narrow.get(page).status_code == 200


@pytest.mark.django_db
def test_tokens_are_stored_hashed_and_stop_working_when_expired_or_revoked(rf):
    def call_with(value):
        return admit(rf.get("/", HTTP_AUTHORIZATION=f"Bearer {value}"))

    token, value = create_token("ci", ["chat"])
    _, old = create_token("old", ["chat"], expires_at=timezone.now() - timedelta(seconds=1))
    assert call_with(value).rights == {"chat"}
    assert value not in str(list(Token.objects.values()))
    revoke_tokens(Token.objects.filter(id=token.id))
    for refused, cause in ((value, "revoked"), (old, "expired")):
        with pytest.raises(Refusal, match=cause):
            call_with(refused)


@pytest.mark.django_db
def test_staff_have_the_rights_of_their_permissions_and_need_the_csrf_token(rf, settings):
    user = User.objects.create_user("viewer", is_staff=True)
    user.user_permissions.add(
        Permission.objects.get(codename="view_session", content_type__app_label="agent_sessions")
    )
    browser = Client()
    browser.force_login(user, "django.contrib.auth.backends.ModelBackend")
    rf.cookies = browser.cookies

    caller = admit(rf.get("/"))
    assert (caller.principal, caller.rights) == ("user:viewer", {"view_any"})
    with pytest.raises(Refusal, match="CSRF"):
        admit(rf.post("/"))
    rf.cookies[settings.CSRF_COOKIE_NAME] = "a" * 32
    assert admit(rf.post("/", HTTP_X_CSRFTOKEN="a" * 32)) == caller


def test_a_bearer_token_is_needed_on_loopback_too_and_admits_through_a_proxy(own_site):
    site = own_site(bearer_token="sesame")
    for refused in (site.agent(), site.agent(token="sesam"), site.agent("nobody")):
        assert error_of(refused.get("/info")) == (401, "unauthenticated")
    ok(site.agent(token="sesame", **{"X-Forwarded-For": "192.0.2.7"}).get("/info"))
    ok(httpx.get(f"{site.url}/healthz", trust_env=False))
    ok(httpx.get(f"{site.url}/readyz", trust_env=False))
    assert "sesame" not in site.server.log


def test_a_public_url_turns_loopback_trust_off_until_anonymous_callers_are_allowed(own_site, model):
    site = own_site(public_url="https://agents.example.com")
    assert error_of(site.agent().get("/info")) == (401, "unauthenticated")
    site.stop()
    site.start(allow_anonymous=True)
    proxied = {"X-Forwarded-For": "192.0.2.7", "Origin": "https://agents.example.com"}
    model.add(say("Hi."))
    chat = site.agent(**proxied).start("Hello")
    chat.settle()

    assert chat.accepted["playgroundUrl"].startswith("https://agents.example.com/shop/playground")
    assert error_of(site.agent(Origin="https://example.com").get("/info"))[0] == 401
    assert httpx.get(f"{site.url}/admin/", trust_env=False).status_code == 302
