"""A budget that many share holds when they all come at once."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from agentserve.testing import say
from tests.end_users.limits.conftest import costing, refusal, start
from tests.servers import Chat, data, eventually, ok


def outcome(chat):
    failures = data(chat.settle(), "turn.failed")
    return failures[0]["code"] if failures else "completed"


def fifty_requests_pay_for_three_replies(model, user_of, nodes):
    """No reply comes until all are accepted, so only the reservations can hold the cap."""
    go = threading.Event()
    model.respond = lambda request: say("Here.", usage=costing(0.90), hold=go)
    users = [user_of("capped", f"u{n}", nodes[n % len(nodes)]) for n in range(50)]
    with ThreadPoolExecutor(len(users)) as pool:
        chats = list(pool.map(lambda user: user.start("Hello"), users))
    go.set()

    assert Counter(map(outcome, chats)) == {"completed": 3, "budget_exhausted": 47}
    assert len(model.requests) == 3
    for chat in chats:
        ok(chat.agent.delete(chat.path))


def assert_closed_until_next_month(agent):
    code, limit, seconds = refusal(start(agent))
    assert (code, limit) == ("budget_exhausted", "usdPerMonth")
    opens = datetime.now(UTC) + timedelta(seconds=seconds)
    assert (opens.day, opens.hour, opens.minute) == (1, 0, 0) and seconds <= 31 * 86400


@pytest.mark.sqlite
def test_a_cap_of_two_dollars_holds_on_one_node_and_after_a_restart(limited_site, model, user_of):
    fifty_requests_pay_for_three_replies(model, user_of, [limited_site])
    limited_site.kill()
    limited_site.start()
    assert_closed_until_next_month(limited_site.agent("capped"))


@pytest.mark.postgres
def test_a_cap_of_two_dollars_and_a_rate_hold_over_two_nodes(
    limited_site, model, user_of, own_site
):
    nodes = [limited_site, own_site(limited_site.path, limited_site.env)]
    fifty_requests_pay_for_three_replies(model, user_of, nodes)
    for node in nodes:
        assert_closed_until_next_month(node.agent("capped"))

    model.respond = lambda request: say("Here.")
    clients = [user_of("paced", "on-both", node) for node in nodes] * 10
    with ThreadPoolExecutor(len(clients)) as pool:
        answers = list(pool.map(start, clients))
    assert Counter(answer.status_code for answer in answers) == {200: 3, 429: 17}
    for answer in answers:
        assert not answer.is_success or outcome(Chat(clients[0], answer.json())) == "completed"


def test_calls_run_side_by_side_while_their_worst_cases_fit(limited_site, model):
    go = threading.Event()
    model.respond = lambda request: say("Here.", usage=costing(1), hold=go)
    chats = [limited_site.agent("roomy").start("Hello") for _ in range(6)]
    model.wait_for_requests(3)
    go.set()

    assert Counter(map(outcome, chats)) == {"completed": 4, "budget_exhausted": 2}


def test_visitors_have_a_budget_each_by_default_and_one_together(limited_site, model, user_of):
    def visitor():
        token = ok(limited_site.bare_agent("public").post("/visitors"))["token"]
        return limited_site.agent("public", token)

    model.respond = lambda request: say("Here.", usage=costing(0.5))
    first, second, third = visitor(), visitor(), visitor()
    assert outcome(first.start("Hello")) == "completed"
    assert refusal(start(first))[:2] == ("budget_exhausted", "usdPerVisitorDay")
    assert outcome(second.start("Hello")) == "completed"

    limited_site.run_python(
        "from sessions.limits.user_spend import forget_user\n"
        "from sessions.models import Spend\n"
        "for call in Spend.objects.filter(agent='public'): forget_user('public', call.sender)"
    )
    assert refusal(start(third))[:2] == ("budget_exhausted", "usdAllVisitorsDay")
    assert outcome(user_of("public", "customer").start("Hello")) == "completed"


def test_stopping_replies_one_after_another_does_not_pass_a_budget(model, user_of):
    """The others wait for the one that runs, so each stop must be paid before the next call."""
    go, words = threading.Event(), "x" * 180_000  # It is estimated at $0.60.
    model.respond = lambda request: say(words + "y", chunks=[words, "y"], hold=go)
    user = user_of("daily", "stopper")
    waiting = [user.start("Hello") for _ in range(8)]

    def stop_those_that_reply():
        for chat in list(waiting):
            if {"message.appended", "turn.failed"} & {e["type"] for e in chat.events()}:
                ok(chat.post("/stop"))
                waiting.remove(chat)
        return not waiting

    eventually(stop_those_that_reply)
    go.set()
    assert len(model.requests) == 2
    assert refusal(start(user))[:2] == ("budget_exhausted", "usdPerUserDay")


def test_a_stopped_reply_keeps_its_reservation_while_its_node_has_not_paid(
    limited_site, model, user_of
):
    """The reservation is made up, so that the node which should settle it never does."""
    model.add(say("One two", hold=(go := threading.Event())))
    chat = user_of("daily", "slow-payer").start("Hello")
    chat.wait_for("message.appended")
    imports = "from sessions.limits import caps\nfrom sessions.models import Spend\n"
    limited_site.run_python(
        f"{imports}call = Spend.objects.get(session_id={chat.id!r})\n"
        "call.id, call.reserved_usd = 'unpaid', 7\ncall.save()"
    )
    ok(chat.post("/stop"))
    go.set()

    reserved = "caps.usage(caps.Cap('usd_per_user_day', 'daily', 1), 'person:slow-payer').reserved"
    script = f"{imports}print({reserved} >= 7)"
    assert limited_site.run_python(script) == "True"
    limited_site.run_python(
        f"{imports}from datetime import timedelta\nfrom django.db.models import F\n"
        "Spend.objects.filter(id='unpaid').update(at=F('at') - timedelta(minutes=1))"
    )
    assert limited_site.run_python(script) == "False"
