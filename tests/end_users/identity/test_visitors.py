import threading
import time

import pytest

from agentserve.testing import call, say
from tests.end_users.conftest import new_id, signed
from tests.servers import Chat, error_of, ok


def test_only_an_agent_that_says_so_takes_visitors(users_site):
    for slug in ("billing", "nobody"):
        assert error_of(users_site.bare_agent(slug).post("/visitors")) == (404, "not_found")


@pytest.mark.parametrize(
    ("same", "other"),
    [
        # What a client writes to the left of its real address counts for nothing.
        ("192.0.2.{}, 203.0.113.7:4711, 10.1.1.1", "203.0.113.8"),
        ("[2001:db8:0:1::{}]:4711", "2001:db8:0:2::1"),
    ],
)
def test_tokens_are_limited_for_each_address(users_site, same, other):
    client, hour = users_site.bare_agent("desk"), time.time() // 3600

    def ask(address):
        return client.post("/visitors", headers={"X-Forwarded-For": address})

    answers = [ask(same.format(number)) for number in range(21)]
    if time.time() // 3600 != hour:  # The count began again.
        answers += [ask(same.format(number)) for number in range(21)]
    assert len({ok(answer)["userId"] for answer in answers[:20]}) == 20
    assert error_of(answers[-1]) == (429, "rate_limited")
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 3600
    ok(ask(other))


def save(name, text):
    return call("memory", action="save", name=name, text=text)


def test_a_visitor_who_signs_in_keeps_conversations_memory_and_spend(
    users_site, new_visitor, as_user, scripts, logged
):
    visitor, user = new_visitor("desk"), new_id()
    anonymous, customer = users_site.agent("desk", visitor["token"]), as_user(user, "desk")
    scripts.start(customer, user, save("size", "42"), say("Saved.")).settle()
    steps = [save("size", "7"), save("colour", "red"), call("ask", question="More?")]
    steps += [call("memory", action="list"), call("whoami"), say("Done.")]
    chat = scripts.start(anonymous, visitor["userId"], *steps)
    chat.settle()

    proof = {"visitorToken": visitor["token"]}
    assert ok(customer.post("/visitors/sign-in", json=proof))["sessions"] == 1

    assert error_of(anonymous.get(chat.path)) == (401, "unauthenticated")
    Chat(customer, chat.accepted).send("Yes.").settle()
    notes, who = (result["output"] for result in logged(chat.id, "action.result")[-2:])
    assert notes == {"size": "42", "colour": "red"}
    assert who["user"]["id"] == user
    again = as_user(new_id(), "desk").post("/visitors/sign-in", json=proof)
    assert error_of(again) == (403, "forbidden")
    calls = f"Spend.objects.filter(session_id={chat.id!r})"
    senders = f"from sessions.models import Spend\nprint(*{{c.sender for c in {calls}}})"
    assert users_site.run_python(senders) == f"person:{user}"


def test_signing_in_needs_proof_of_both(users_site, new_visitor, as_user, backend, block):
    def sign_in(client, token):
        return error_of(client.post("/visitors/sign-in", json={"visitorToken": token}))

    visitor, blocked, customer = new_visitor(), new_visitor(), as_user(new_id())
    block(blocked["userId"])
    someone = ok(backend.post(f"/users/{new_id()}/token"))["token"]
    elsewhere = new_visitor("desk")["token"]
    for token in (visitor["userId"], someone, signed("ada"), elsewhere, blocked["token"]):
        assert sign_in(customer, token) == (403, "forbidden")
    for client in (backend, users_site.agent("shop", new_visitor()["token"])):
        assert sign_in(client, visitor["token"]) == (403, "forbidden")


def test_signing_in_waits_for_the_visitors_turn(users_site, new_visitor, as_user, scripts):
    visitor, gate = new_visitor(), threading.Event()
    client, proof = users_site.agent("shop", visitor["token"]), {"visitorToken": visitor["token"]}
    chat = scripts.start(client, visitor["userId"], say("Hello.", hold=gate))
    customer = as_user(new_id())
    assert error_of(customer.post("/visitors/sign-in", json=proof)) == (409, "session_busy")
    gate.set()
    chat.settle()
    ok(customer.post("/visitors/sign-in", json=proof))
