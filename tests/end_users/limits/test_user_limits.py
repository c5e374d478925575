"""Each end user's rate, message size and daily budget, at every door."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentserve.testing import call, calls, say
from tests.end_users.limits.conftest import costing, refusal, start
from tests.servers import Chat, data, error_of, eventually, ok


def doors(chat, call_id, text="More"):
    """Every way to put words before the model, for a session whose first turn has completed."""
    [done] = [event["index"] for event in chat.events() if event["type"] == "turn.completed"]
    follow_up = {"continuationToken": chat.token, "message": text}
    return [
        start(chat.agent, text),
        chat.post(**follow_up),
        chat.post(**follow_up, whenBusy="queue"),
        chat.post(f"/questions/{call_id}", answer=text),
        chat.post("/fork", atIndex=done, message=text),
    ]


def with_a_question(user, model, usd=0):
    """Take two turns, of which the second waits for an answer."""
    model.add(say("Hello."), calls(call("ask", question="Which?"), usage=costing(usd)))
    chat = user.start("Hello")
    chat.settle()
    [asked] = data(chat.send("Ask me").settle(), "question.requested")
    return chat, asked["callId"]


def ledger(site, user_id):
    rows = f"calls_of('daily', 'person:{user_id}').order_by('at')"
    script = "import json\nfrom sessions.limits.user_spend import calls_of\n"
    script += f"print(json.dumps(list({rows}.values_list('agent', 'model', 'usd'))))"
    return [tuple(row) for row in json.loads(site.run_python(script))]


def test_the_rate_holds_at_every_door_until_the_minute_is_over(limited_site, model, user_of):
    chat, call_id = with_a_question(user := user_of("paced", "hasty"), model)
    model.respond = lambda request: say("Here.")
    assert chat.post(continuationToken="http:stale", message="Refused").status_code == 409
    third = user.start("Hello")
    third.settle()
    ok(user.delete(third.path))

    for answer in doors(chat, call_id):
        code, limit, seconds = refusal(answer)
        assert (code, limit) == ("rate_limited", "turnsPerUserMinute") and 0 < seconds <= 60
    user_of("paced", "hasty2").start("Hello").settle()
    for _ in range(4):
        limited_site.agent("paced").start("An operator is no end user").settle()

    limited_site.run_python(
        "from django.db.models import F\nfrom sessions.models import TurnRate\n"
        "TurnRate.objects.filter(sender='person:hasty').update(began=F('began') - 60)"
    )
    ok(chat.post(f"/questions/{call_id}", answer="That one"))
    chat.settle()


def test_messages_that_arrive_together_do_not_pass_the_rate(model, user_of):
    model.respond, user = lambda request: say("Here."), user_of("paced", "many-tabs")
    with ThreadPoolExecutor(7) as pool:
        answers = list(pool.map(lambda _: start(user, "Hello"), range(7)))
    assert sorted(each.status_code for each in answers) == [200] * 3 + [429] * 4
    for accepted in (each for each in answers if each.status_code == 200):
        assert accepted.headers["X-Content-Type-Options"] == "nosniff"
        Chat(user, accepted.json()).settle()


def test_answers_and_forks_use_up_the_rate(model, user_of):
    chat, call_id = with_a_question(user_of("paced", "answerer"), model)
    model.respond = lambda request: say("Here.")
    ok(chat.post(f"/questions/{call_id}", answer="That one"))
    chat.settle()
    assert refusal(start(chat.agent))[0] == "rate_limited"

    chat = user_of("paced", "forker").start("Hello")
    last = chat.settle()[-1]["index"]
    chat.fork(last, message="More").settle()
    chat.fork(last)
    assert refusal(start(chat.agent))[0] == "rate_limited"


def test_a_retry_is_counted_once_and_answered_even_past_the_limit(model, user_of):
    user, key = user_of("paced", "retrier"), {"Idempotency-Key": "once"}
    model.respond = lambda request: say("Here.")
    with ThreadPoolExecutor(5) as pool:
        first, *repeats = pool.map(lambda _: ok(start(user, **key)), range(5))
    for chat in (Chat(user, first), user.start("Two"), user.start("Three")):
        chat.settle()

    assert refusal(start(user))[0] == "rate_limited"
    assert [*repeats, ok(start(user, **key))] == [first] * 5


def test_an_end_users_message_is_limited_in_size_at_every_door(limited_site, model, user_of):
    chat, call_id = with_a_question(user_of("daily", "wordy"), model)
    for answer in doors(chat, call_id, "x" * 20_001) + doors(chat, call_id, "x" * 1_000_001):
        assert error_of(answer)[:2] == (413, "too_large") and "20,000" in answer.text

    model.respond = lambda request: say("Here.")
    chat.agent.start("x" * 20_000).settle()
    limited_site.agent("daily").start("x" * 20_001).settle()


def test_a_used_up_day_closes_every_door_for_that_user_alone(limited_site, model, user_of):
    chat, call_id = with_a_question(user_of("daily", "u1"), model, usd=1)
    for answer in doors(chat, call_id):
        code, limit, seconds = refusal(answer)
        assert (code, limit) == ("budget_exhausted", "usdPerUserDay") and 0 < seconds <= 86400
        assert "$" not in answer.text and "starts again at 00:00 UTC" in answer.text
    ok(chat.agent.delete(chat.path))
    assert refusal(start(chat.agent))[0] == "budget_exhausted"

    model.respond = lambda request: say("Here.")
    assert data(user_of("daily", "u10").start("Hello").settle(), "turn.completed")
    limited_site.run_python(
        "from datetime import timedelta\nfrom django.db.models import F\n"
        "from sessions.models import Spend\n"
        "Spend.objects.filter(sender='person:u1').update(at=F('at') - timedelta(days=1))"
    )
    assert data(chat.agent.start("A new day").settle(), "turn.completed")


def test_subagents_and_peers_spend_the_users_day_and_the_turn_fails_midway(
    limited_site, model, user_of, viewer
):
    ask_peer = call("peer__send_message", message="Help")
    model.add(calls(call("task", subagent="clerk", prompt="File"), usage=costing(0.1)))
    model.add(say("Filed.", usage=costing(0.2)))
    model.add(calls(ask_peer, usage=costing(0.1)), calls(ask_peer, usage=costing(0.25)))
    model.add(say("Helped.", usage=costing(0.5)))
    events = user_of("daily", "delegator").start("Delegate").settle()

    assert [failure["code"] for failure in data(events, "turn.failed")] == ["budget_exhausted"]
    paid = [("daily", 0.1), ("daily", 0.2), ("daily", 0.1), ("middle", 0.25), ("expert", 0.5)]
    assert ledger(limited_site, "delegator") == [(a, "anthropic:m", usd) for a, usd in paid]
    page = viewer.read("/admin/spend/")
    assert "middle $0.7500 of $100.00" in page and "expert $0.5000 of $100.00" in page


def test_a_reply_that_is_under_way_does_not_bring_back_a_forgotten_user(
    limited_site, model, user_of
):
    model.add(say("Here.", usage=costing(0.3), hold=(go := threading.Event())))
    chat = user_of("daily", "forgotten").start("Hello")
    model.wait_for_requests(1)
    imports = "from sessions.limits.user_spend import *\n"
    limited_site.run_python(imports + "forget_user('daily', 'person:forgotten')")
    go.set()
    chat.settle()

    rows = f"Spend.objects.filter(session_id={chat.id!r}).values_list('sender', 'usd')"
    assert limited_site.run_python(f"{imports}print(*{rows})") == "('', 0.3)"


@pytest.mark.parametrize("slug", ["daily", "paced"])
def test_a_reply_that_is_cut_off_by_a_deletion_is_still_paid(limited_site, model, user_of, slug):
    """Only a reservation names the sender, since the session may have gone with its user."""
    model.add(say("x" * 3000 + "y", chunks=["x" * 3000, "y"], hold=(go := threading.Event())))
    chat = user_of(slug, "deleter").start("Hello")
    chat.wait_for("message.appended")
    ok(chat.agent.delete(chat.path))

    rows = f"Spend.objects.filter(session_id={chat.id!r}, claim='').values_list('sender', 'usd')"
    script = f"from sessions.models import Spend\nprint(*{rows})"
    sender = "person:deleter" if slug == "daily" else ""
    assert eventually(lambda: limited_site.run_python(script)) == repr((sender, 0.01))
    go.set()


def test_a_reply_that_is_stopped_before_any_of_it_arrives_is_not_free(limited_site, model, user_of):
    """The prompt costs nothing here, so the charge is for reasoning that the provider hides."""
    go = threading.Event()
    model.respond = lambda request: go.wait(60) and say("Too late.")
    chat = user_of("daily", "impatient").start("Think hard")
    model.wait_for_requests(1)
    ok(chat.post("/stop"))

    eventually(lambda: ledger(limited_site, "impatient")[0][2] > 0)
    go.set()
