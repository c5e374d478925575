"""Streams end when their caller loses the right to read, whichever process takes it away."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone
from websockets.exceptions import ConnectionClosedError

from agentserve.access import revocation
from agentserve.access.authentication import admit, token_holder
from agentserve.access.models import Token
from agentserve.access.tokens import create_token
from agentserve.testing import call, say
from tests.channels_app.mcp.client import use
from tests.channels_app.test_streams import socket_for
from tests.console.admin.staff import PASSWORD, log_in_as
from tests.servers import Chat, eventually

NAMES = ("revoked", "expired", "narrowed", "kept")
STAFF = ("disabled", "demoted", "deleted")
IMPORTS = """
from django.contrib.auth.models import Group, User
from django.utils import timezone
from agentserve.access.models import Token
from agentserve.access.tokens import create_token, revoke_tokens
"""
GIVE = f"""{IMPORTS}
for name in {STAFF}:
    user = User.objects.create_user(name, password={PASSWORD!r}, is_staff=True)
    user.groups.add(Group.objects.get(name="viewer"))
print(*(create_token(name, ["chat"])[1] for name in {NAMES}))
"""
TAKE = f"""{IMPORTS}
revoke_tokens(Token.objects.filter(name="revoked"))
Token.objects.filter(name="expired").update(expires_at=timezone.now())
Token.objects.filter(name="narrowed").update(scopes=["metrics"])
User.objects.filter(username="disabled").update(is_active=False)
User.objects.get(username="demoted").groups.clear()
User.objects.get(username="deleted").delete()
"""


def test_open_streams_end_with_their_credential_and_no_others(site, model):
    tokens = dict(zip(NAMES, site.run_python(GIVE).split(), strict=True))
    chats = {}
    for name, token in tokens.items():
        model.add(say("Hi."))
        chats[name] = site.agent(token=token).start("Hello")
        end = len(chats[name].settle())
    for name in STAFF:
        cookies = "; ".join(f"{k}={v}" for k, v in log_in_as(site, name).cookies.items())
        chats[name] = Chat(site.bare_agent(Cookie=cookies), chats["kept"].accepted)
    model.add(call("slow_read", gate="revocation"), say("Done."))

    with ExitStack() as stack:
        waiter = site.agent(token=tokens["revoked"])
        waiting = stack.enter_context(ThreadPoolExecutor()).submit(
            use, waiter, "send_message", message="Wait", waitSeconds=50
        )
        stack.callback(site.open_gate, "revocation")
        eventually(lambda: len(model.requests) > len(NAMES))
        streams, sockets = {}, {}
        for name, chat in chats.items():
            query = f"?startIndex={end}"
            stream = chat.agent.stream("GET", f"{chat.path}/stream{query}")
            streams[name] = stack.enter_context(stream).raise_for_status()
            sockets[name] = stack.enter_context(socket_for(chat, query))

        site.run_python(TAKE)

        # The minute after which a stream is admitted again in any case is longer than these waits.
        for name in chats.keys() - {"kept"}:
            assert json.loads(sockets[name].recv(10))["ok"] is False
            with pytest.raises(ConnectionClosedError, match=r"440[13]"):
                sockets[name].recv(10)
            assert not streams[name].read().strip()
        assert waiting.result(10)["error"]["code"] == "unauthenticated"
        site.open_gate("revocation")
        model.wait_for_requests(len(NAMES) + 2)
        model.add(say("Still here."))
        chats["kept"].send("Again").settle()
        assert json.loads(sockets["kept"].recv(10))["index"] == end


@pytest.mark.django_db
def test_one_look_at_many_credentials_takes_a_fixed_number_of_queries(
    rf, django_assert_num_queries
):
    tokens = [token_holder(create_token(f"t{n}", ["chat"])[1]).credential for n in range(20)]
    logins = []
    for n in range(3):
        browser = Client()
        user = User.objects.create_user(f"u{n}", is_staff=True)
        user.groups.add(Group.objects.get(name="viewer"))
        browser.force_login(user, "django.contrib.auth.backends.ModelBackend")
        rf.cookies = browser.cookies
        logins.append(admit(rf.get("/")).credential)

    with django_assert_num_queries(4):
        before = revocation.read_states({*tokens, *logins})
    assert all(before[token] == token.state for token in tokens)

    Token.objects.filter(name="t0").update(expires_at=timezone.now() - timedelta(seconds=1))
    browser.logout()
    after = revocation.read_states({*tokens, *logins})
    assert {each for each in before if before[each] != after.get(each)} == {tokens[0], logins[2]}

    Group.objects.get(name="viewer").permissions.clear()
    assert revocation.read_states({logins[0]})[logins[0]] != after[logins[0]]
