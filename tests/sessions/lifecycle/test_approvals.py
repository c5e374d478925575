import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from agentserve.testing import call, calls, say
from tests.servers import data, error_of, eventually, ok, types
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses


@pytest.fixture(scope="module")
def agent(variants_site):
    return variants_site.agent()


def test_an_approved_call_runs_once_with_the_input_that_was_shown(variants_site, agent, scripts):
    chat = scripts.start(agent, "approve", refund("approve"), say("Refunded."))
    [call_id] = parked(chat)
    [shown] = chat.get("/approvals")["approvals"]
    assert (shown["callId"], shown["toolName"]) == (call_id, "refund")
    assert shown["input"] == {"order": "approve", "cents": 500}
    left = datetime.fromisoformat(shown["expiresAt"]) - datetime.now(UTC)
    assert timedelta(days=6, hours=23) < left <= timedelta(days=7)
    assert variants_site.ledger("approve") == []

    ok(chat.decide(call_id, "approve"))
    events = settled(chat)
    assert variants_site.ledger("approve") == [
        {"tool": "refund", "callId": call_id, "about": "approve"}
    ]
    assert json.loads(*scripts.told("approve")) == {"refunded": 500}
    assert field(events, "turn.resumed", "reason") == ["approval"]
    assert chat.get("/approvals")["approvals"] == []


def test_a_denied_call_never_runs_and_the_model_is_told_why(variants_site, agent, scripts):
    chat = scripts.start(agent, "deny", refund("deny"), say("I cannot."))
    [call_id] = parked(chat)
    ok(chat.decide(call_id, "deny", reason="Too\x00late"))
    events = settled(chat)

    assert (statuses(events), replies(events)) == (["denied"], ["I cannot."])
    [told] = scripts.told("deny")
    assert "did not run" in told and "Too\ufffdlate" in told
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")
    assert variants_site.ledger("deny") == []


def test_the_log_says_who_decided_and_when(variants_site, agent, scripts):
    chat = scripts.start(agent, "who", refund("who"), say("Done."))
    [call_id] = parked(chat)
    finance = variants_site.agent(token=variants_site.create_token("finance", "approve"))
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    ok(finance.post(f"{chat.path}/approvals/{call_id}", json={"decision": "approve"}))

    [resolved] = [e for e in settled(chat) if e["type"] == "approval.resolved"]
    assert "finance" in resolved["data"]["by"]
    assert before <= datetime.fromisoformat(resolved["at"]) <= datetime.now(UTC)
    assert resolved["data"]["by"] in chat.decide(call_id, "deny").json()["error"]["message"]


def test_an_approval_that_nobody_gives_expires_as_a_denial(variants_site, agent, scripts):
    chat = scripts.start(agent, "expire", call("voucher", order="expire"), say("Nobody came."))
    chat.wait_for("turn.completed")
    events = settled(chat)

    [resolved] = data(events, "approval.resolved")
    assert (resolved["decision"], resolved["by"], statuses(events)) == ("expire", None, ["denied"])
    assert "in time. It did not run" in scripts.told("expire")[0]
    assert error_of(chat.decide(resolved["callId"], "approve")) == (409, "already_resolved")
    assert variants_site.ledger("expire") == []


@pytest.mark.parametrize("how", ["stop", "message"])
def test_a_stop_or_an_interrupt_cancels_the_approval(variants_site, agent, scripts, how):
    name = f"cancel by {how}"
    chat = scripts.start(agent, name, refund(name), say("Dropped."))
    [call_id] = parked(chat)
    if how == "stop":
        ok(chat.post("/stop"))
    events = settled(chat.send("Forget it", whenBusy="interrupt"))

    [resolved] = data(events, "approval.resolved")
    assert (resolved["decision"], resolved["by"]) == ("cancel", "loopback")
    assert field(events, "turn.failed", "code") == ["interrupted"]
    *_, result, message = scripts.requests(name)[-1].messages
    assert "did not run" in result["text"] and message["text"] == "Forget it"
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")
    assert chat.get("/approvals")["approvals"] == variants_site.ledger(name) == []


def test_a_plain_follow_up_waits_behind_the_approval_and_follows_its_result(agent, scripts):
    chat = scripts.start(agent, "behind", refund("behind"), say("Refunded."), say("Welcome."))
    [call_id] = parked(chat)
    state = chat.send("Thanks").get()
    assert (state["waitingFor"], state["queued"]) == ("approval", 1)
    ok(chat.decide(call_id, "approve"))

    assert replies(settled(chat)) == ["Refunded.", "Welcome."]
    roles = [message["role"] for message in scripts.requests("behind")[-1].messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


def test_two_calls_answered_in_reverse_each_get_their_own_answer(variants_site, agent, scripts):
    chat = scripts.start(agent, "pair", calls(refund("pair-1"), refund("pair-2")), say("Half."))
    first, second = parked(chat)
    ok(chat.decide(second, "approve"))
    assert types(settled(chat))[-2:] == ["approval.resolved", "session.waiting"]
    assert [a["callId"] for a in chat.get("/approvals")["approvals"]] == [first]
    assert variants_site.ledger("pair-2") == []  # Writes keep the model's order.
    ok(chat.decide(first, "deny"))

    assert statuses(settled(chat)) == ["denied", "completed"]
    assert variants_site.ledger("pair-1") == []
    assert [run["callId"] for run in variants_site.ledger("pair-2")] == [second]


def test_a_decision_that_comes_while_an_earlier_call_runs_is_kept(variants_site, agent, scripts):
    both = calls(call("slow_refund", gate="meanwhile"), refund("meanwhile-2"))
    chat = scripts.start(agent, "meanwhile", both, say("Both."))
    first, second = parked(chat)
    ok(chat.decide(first, "approve"))
    eventually(lambda: variants_site.ledger("meanwhile"))
    ok(chat.decide(second, "approve"))
    variants_site.open_gate("meanwhile")

    assert statuses(settled(chat)) == ["completed", "completed"]


def test_an_approved_call_that_is_stopped_before_it_starts_does_not_run(
    variants_site, agent, scripts
):
    chat = scripts.start(agent, "unstarted", calls(refund("unstarted-1"), refund("unstarted-2")))
    ok(chat.decide(parked(chat)[1], "approve"))
    ok(chat.post("/stop"))

    assert all("did not run" in text for text in field(settled(chat), "action.result", "output"))
    assert variants_site.ledger("unstarted-2") == []


def test_a_fork_of_a_parked_turn_cannot_approve_it_a_second_time(variants_site, agent, scripts):
    chat = scripts.start(agent, "forked", refund("forked"), say("Refunded."))
    [call_id] = parked(chat)
    fork = chat.fork(chat.events()[-1]["index"])
    assert error_of(fork.decide(call_id, "approve")) == (404, "not_found")
    ok(chat.decide(call_id, "approve"))

    assert statuses(settled(chat)) == ["completed"] and len(variants_site.ledger("forked")) == 1
    assert "may have run in the session" in field(settled(fork), "action.result", "output")[0]


@pytest.mark.parametrize(("cents", "asks"), [(5, False), (5000, True), (0, True)])
def test_a_predicate_decides_and_one_that_raises_means_ask(agent, scripts, cents, asks):
    name = f"predicate {cents}"
    chat = scripts.start(agent, name, call("pay", order=name, cents=cents), say("Paid."))
    asked = field(settled(chat), "approval.requested", "callId")
    assert bool(asked) == asks
    for call_id in asked:
        ok(chat.decide(call_id, "approve"))
    assert field(settled(chat), "action.result", "output") == [cents]


def test_fifty_simultaneous_approvals_run_the_call_once(variants_site, agent, scripts):
    chat = scripts.start(agent, "fifty", refund("fifty"), say("Once."))
    [call_id] = parked(chat)
    together = threading.Barrier(50)

    def approve(_):
        together.wait()
        return chat.decide(call_id, "approve").status_code

    with ThreadPoolExecutor(50) as pool:
        assert Counter(pool.map(approve, range(50))) == {200: 1, 409: 49}
    assert replies(settled(chat)) == ["Once."]
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")
    assert len(variants_site.ledger("fifty")) == 1
