"""After an agent's first call, a reservation shares the commit of the message or the result."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from agentserve.testing import call, calls, say
from tests.end_users.limits.conftest import costing
from tests.end_users.limits.test_shared_budgets import outcome
from tests.servers import eventually, ok


def rows(site, chat):
    """Whether each row of the ledger is settled, and its output tokens."""
    found = f"Spend.objects.filter(session_id={chat.id!r}).order_by('at')"
    listed = f"[(not each.claim, each.output_tokens) for each in {found}]"
    return site.run_python(f"from sessions.models import Spend\nprint({listed})")


def test_turns_that_are_claimed_together_see_each_others_reservations(limited_site, model):
    agent, go = limited_site.agent("crowded"), threading.Event()
    model.add(say("Here.", usage=costing(0)))
    assert outcome(agent.start("Hello")) == "completed"

    model.respond = lambda request: say("Here.", usage=costing(1), hold=go)
    with ThreadPoolExecutor(30) as pool:
        chats = list(pool.map(agent.start, ["Hello"] * 30))
    go.set()
    assert Counter(map(outcome, chats)) == {"completed": 6, "budget_exhausted": 24}


def test_each_call_has_one_row_even_if_it_is_larger_than_was_forecast(limited_site, model):
    agent, schema = limited_site.agent("prompted"), {"type": "object", "description": "x" * 2000}
    for fields in ({}, {}, {"outputSchema": schema}):
        model.add(calls(call("ls"), usage=costing(0.1)), say("{}", usage=costing(0.2)))
        chat = agent.start("Hello", **fields)
        assert outcome(chat) == "completed"
    assert rows(limited_site, chat) == "[(True, 10000), (True, 20000)]"


def test_turns_that_are_stopped_at_once_leave_nothing_reserved(limited_site, model):
    agent = limited_site.agent("prompted")
    model.respond = lambda request: say("Here.")
    agent.start("Hello").settle()
    for _ in range(5):
        ok(agent.start("Hello").post("/stop"))

    unsettled = "Spend.objects.filter(agent='prompted').exclude(claim='').count()"
    script = f"from sessions.models import Spend\nprint({unsettled})"
    eventually(lambda: limited_site.run_python(script) == "0")
