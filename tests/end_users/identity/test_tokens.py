import json
import time
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from agentserve.testing import call, say
from tests.end_users.conftest import new_id, signed
from tests.servers import error_of, eventually, ok


def issue(backend, user, **body):
    return ok(backend.post(f"/users/{quote(user, safe='')}/token", json=body))


def socket(site, chat, token, **options):
    url = f"{site.url.replace('http', 'ws')}/shop/v1/session/{chat.id}/ws"
    return connect(url, subprotocols=["agentserve", f"bearer.{token}"], proxy=None, **options)


def read_to_the_end(ws):
    frames = []
    with pytest.raises(ConnectionClosedError) as closed:
        while True:
            frames.append(json.loads(ws.recv(30)))
    return frames[-1]["error"]["code"], closed.value.rcvd.code


def test_three_ways_in_give_one_user(users_site, backend, as_user, scripts, logged):
    user = f"gid://shop/Zoë/{new_id()}"
    made = issue(backend, user, name="Zoë", claims={"plan": "pro"})
    assert abs(datetime.fromisoformat(made["expiresAt"]).timestamp() - time.time() - 3600) < 60
    tokens = made["token"], signed(user, name="Zoë", plan="pro")
    for number, token in enumerate(tokens):
        client = users_site.agent("shop", token)
        chat = scripts.start(client, f"{user} {number}", call("whoami"), say("Hello."))
        chat.settle()
        seen = logged(chat.id, "action.result")[0]["output"]["user"]
        assert (seen["id"], seen["name"], seen["claims"]["plan"]) == (user, "Zoë", "pro")
    assert len(ok(as_user(user).get("/sessions"))["sessions"]) == 2


def test_an_issued_token_is_for_one_agent_and_makes_no_other(users_site, backend):
    token = issue(backend, new_id())["token"]
    assert error_of(users_site.agent("desk", token).get("/sessions")) == (403, "forbidden")
    own = users_site.agent("shop", token)
    assert error_of(own.post("/users/ada/token")) == (403, "forbidden")
    assert error_of(own.get("/sessions", headers={"X-Agent-User": "ada"})) == (403, "forbidden")
    changed = users_site.agent("shop", token[:8] + token[8:].swapcase())
    assert error_of(changed.get("/sessions")) == (401, "unauthenticated")


@pytest.mark.parametrize(
    ("user", "body"),
    [
        ("visitor:1", {}),
        ("a", {"seconds": 0}),
        ("a", {"seconds": 86_401}),
        ("a", {"name": "x" * 201}),
        ("a", {"claims": {"a": "x" * 3000}}),
    ],
)
def test_a_bad_request_for_a_token_is_refused(backend, user, body):
    assert error_of(backend.post(f"/users/{user}/token", json=body)) == (400, "invalid_request")


@pytest.mark.parametrize(
    ("user", "why"), [("m%FCller", "UTF-8"), ("a%00b", "UTF-8"), ("person:42", "without person:")]
)
def test_an_id_that_would_name_someone_else_is_refused(backend, user, why):
    path = f"/users/{user}"
    for answer in (
        backend.post(f"{path}/token"),
        backend.get(f"{path}/export"),
        backend.delete(path),
    ):
        assert error_of(answer) == (400, "invalid_request") and why in answer.text


@pytest.mark.filterwarnings("ignore:The HMAC key")
@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        ({"key": "another key that is just as long as ours"}, "Signature"),
        ({"key": None, "algorithm": "none"}, "algorithm"),
        ({"algorithm": "HS512"}, "algorithm"),
        ({"aud": "desk"}, "Audience"),
        ({"aud": None}, '"aud"'),
        ({"exp": None}, '"exp"'),
        ({"exp": 1}, "expired"),
        ({"exp": float("inf")}, "not valid"),
        ({"exp": [1]}, "not valid"),
        ({"nbf": 2**40}, "not yet valid"),
        ({"sub": None}, '"sub"'),
        ({"sub": 42}, "string"),
        ({"sub": "slack:U1"}, "slack:"),
    ],
)
def test_a_wrong_jwt_is_refused_with_the_reason(users_site, wrong, why):
    response = users_site.agent("shop", signed("ada", **wrong)).get("/sessions")
    assert error_of(response) == (401, "unauthenticated")
    assert why in response.json()["error"]["message"]


def test_a_jwt_says_nothing_of_which_agents_there_are(users_site):
    answers = [
        users_site.agent(slug, signed("ada", aud=slug)).get("/sessions")
        for slug in ("billing", "nobody")
    ]
    assert error_of(answers[0]) == (401, "unauthenticated")
    assert answers[0].json() == answers[1].json()


@pytest.mark.filterwarnings("ignore:The HMAC key")
def test_a_weak_secret_admits_nobody_and_is_reported(users_site):
    token = signed("ada", "too short", aud="portal")
    assert error_of(users_site.agent("portal", token).get("/sessions")) == (503, "unavailable")
    info = ok(users_site.agent("portal").get("/info"))
    assert info["users"]["secret"] == "PORTAL_KEY" and "too short" not in json.dumps(info)
    assert any("PORTAL_KEY is shorter than 32 bytes" in each for each in info["warnings"])


def test_a_websocket_takes_the_token_as_a_subprotocol(users_site, as_user, scripts):
    user = new_id()
    chat = scripts.start(as_user(user), user, say("Hello."))
    chat.settle()
    with socket(users_site, chat, signed(user), origin="https://shop.example") as ws:
        assert ws.subprotocol == "agentserve"
        assert json.loads(ws.recv(30))["index"] == 0
    for token, origin in ((signed(user), "https://other.example"), (signed(user, exp=1), None)):
        with pytest.raises(InvalidStatus, match="403"):
            socket(users_site, chat, token, origin=origin)


def test_a_stream_ends_when_its_token_expires(users_site, backend, as_user, scripts):
    user = new_id()
    chat = scripts.start(as_user(user), user, say("Hello."))
    chat.settle()

    def opened():  # On a busy machine so short a token may expire before it is used.
        token = issue(backend, user, seconds=2)["token"]
        with suppress(InvalidStatus):
            return token, socket(users_site, chat, token)

    token, ws = eventually(opened)
    with ws:
        assert read_to_the_end(ws) == ("unauthenticated", 4401)
    assert error_of(users_site.agent("shop", token).get("/sessions")) == (401, "unauthenticated")


def test_a_blocked_user_loses_every_way_in_and_their_streams(
    users_site, backend, as_user, scripts, block
):
    user = new_id()
    token = issue(backend, user)["token"]
    chat = scripts.start(as_user(user), user, say("Hello."))
    chat.settle()
    clients = [as_user(user), *(users_site.agent("shop", t) for t in (token, signed(user)))]
    with (
        socket(users_site, chat, token) as ws,
        chat.agent.stream("GET", f"{chat.path}/stream") as s,
    ):
        block(user)
        assert read_to_the_end(ws) == ("forbidden", 4403)
        assert s.read()
    assert {error_of(client.get("/sessions")) for client in clients} == {(403, "forbidden")}
    assert error_of(backend.post(f"/users/{user}/token")) == (403, "forbidden")
    ok(as_user(user, "desk").get("/sessions"))
    block(user, blocked=False)
    ok(clients[1].get("/sessions"))
