"""What a subagent asks of a person reaches the sessions above it."""

import pytest

from agentserve.testing import call, calls, say
from tests.channels_app.mcp.client import use
from tests.servers import data, error_of, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses
from tests.sessions.subagents.agents import children, family_settled, task

DONE = say("Done.")


@pytest.mark.parametrize("level", [0, 1, 2])
def test_an_approval_is_listed_at_every_level_and_decided_once_at_any(
    team_site, team, scripts, level
):
    name = f"deep {level}"
    inner = task(scripts, f"{name} checker", refund(name), DONE, subagent="checker")
    chat = scripts.start(team, name, task(scripts, f"{name} clerk", inner, DONE), DONE)
    [call_id] = parked(chat)
    [clerk] = children(chat)
    line = [chat, clerk, *children(clerk)]
    for session in line:
        assert session.get()["waitingFor"] == "approval"
        [listed] = session.get("/approvals")["approvals"]
        assert (listed["callId"], listed["subagent"]) == (call_id, "clerk/checker")
        assert (listed["sessionId"], listed["rootSessionId"]) == (line[2].id, chat.id)
    assert field(chat.events(), "approval.requested", "childSessionId") == [line[2].id]
    assert [each["callId"] for each in ok(team.get("/approvals"))["approvals"]].count(call_id) == 1

    ok(line[level].decide(call_id, "approve"))
    assert replies(family_settled(chat)) == ["Done."] and len(team_site.ledger(name)) == 1
    for session in line:
        assert error_of(session.decide(call_id, "deny")) == (409, "already_resolved")
        assert field(session.events(), "approval.resolved", "decision") == ["approve"]


def test_an_approval_that_expires_wakes_the_child_and_then_the_parent(team, scripts):
    chat = scripts.start(team, "expiry", task(scripts, "hasty", call("hurry"), DONE), DONE)
    chat.wait_for("turn.completed")
    assert field(family_settled(chat), "approval.resolved", "decision") == ["expire"]


def test_a_session_cannot_decide_for_one_that_is_not_below_it(team, scripts):
    jobs = [task(scripts, name, refund(name)) for name in ("mine", "yours")]
    chat = scripts.start(team, "siblings", calls(*jobs))
    parked(chat)
    mine, yours = children(chat)
    assert error_of(mine.decide(parked(yours)[0], "approve")) == (404, "not_found")
    ok(chat.post("/stop"))


def test_the_parent_is_idle_only_when_no_child_works(team_site, team, scripts):
    works = task(scripts, "works", call("slow_read", gate="works"), DONE)
    waits = task(scripts, "waits", refund("waits"), DONE)
    chat = scripts.start(team, "half idle", calls(works, waits), DONE)
    asked = chat.wait_for("approval.requested")
    assert chat.get()["status"] == "running" and not data(chat.events(), "session.waiting")

    team_site.open_gate("works")
    assert parked(chat) == [asked["callId"]]
    ok(chat.decide(asked["callId"], "deny", reason="Too much"))
    assert replies(family_settled(chat)) == ["Done."]
    assert "Too much" in scripts.told("waits")[0]


def test_the_parents_own_approval_waits_its_turn_behind_a_child(team_site, team, scripts):
    job = task(scripts, "first", call("slow_read", gate="first"), DONE)
    chat = scripts.start(team, "own approval", calls(job, refund("second")), DONE)
    eventually(lambda: team_site.ledger("first"))
    assert not data(chat.events(), "approval.requested")
    team_site.open_gate("first")
    [call_id] = parked(chat)
    assert statuses(chat.events()) == ["completed"] and not team_site.ledger("second")
    ok(chat.decide(call_id, "approve"))
    assert statuses(family_settled(chat)) == ["completed"] * 2 and team_site.ledger("second")


def test_a_message_to_the_parent_answers_the_childs_question(team, scripts):
    job = task(
        scripts, "curious", call("ask", question="Which?"), call("ask", question="Sure?"), DONE
    )
    chat = scripts.start(team, "questions", job, DONE)
    parked(chat, "question")
    sent = ok(chat.post(continuationToken=chat.token, message="The red one"))
    assert sent["turnId"] == chat.accepted["turnId"]
    ok(chat.post(f"/questions/{parked(chat, 'question')[1]}", answer="Yes"))
    assert replies(family_settled(chat)) == ["Done."]
    assert scripts.told("curious") == ["The red one", "Yes"]


def test_an_mcp_caller_hears_of_the_childs_approval(team, scripts):
    scripts.plan("over mcp", task(scripts, "mcp child", refund("mcp child")))
    report = use(team, "send_message", message="over mcp")
    assert report["status"] == "needs_approval" and report["pending"][0]["toolName"] == "refund"
    ok(team.post(f"/session/{report['sessionId']}/stop"))


def busy_family(team_site, team, scripts, name, *later):
    """One child in mid-call, one asking, and one whose own child waits for approval."""
    inner = task(scripts, f"{name} 4", refund(name), subagent="checker")
    jobs = (
        task(scripts, f"{name} 1", call("slow_read", gate=f"{name} gate")),
        task(scripts, f"{name} 2", call("ask", question="Which?")),
        task(scripts, f"{name} 3", inner),
    )
    chat = scripts.start(team, name, calls(*jobs), *later)
    chat.wait_for("question.requested")
    eventually(lambda: team_site.ledger(f"{name} gate"))
    return chat, chat.wait_for("approval.requested")["callId"]


def test_a_stop_reaches_every_subagent_and_withdraws_what_they_asked(team_site, team, scripts):
    chat, call_id = busy_family(team_site, team, scripts, "stopped")
    ok(chat.post("/stop"))
    events = family_settled(chat)
    assert statuses(events) == field(events, "subagent.completed", "status") == ["interrupted"] * 3
    assert field(events, "approval.resolved", "decision") == ["cancel"]
    assert len(data(events, "question.cancelled")) == 1 and not data(events, "turn.resumed")
    assert [child.get()["status"] for child in children(chat)] == ["failed"] * 3
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")


def test_a_follow_up_interrupts_them_and_the_model_is_told(team_site, team, scripts):
    chat, _ = busy_family(team_site, team, scripts, "overtaken", DONE)
    assert replies(family_settled(chat.send("Never mind", whenBusy="interrupt"))) == ["Done."]
    assert ["may have done part" in told for told in scripts.told("overtaken")] == [True] * 3


def test_stopping_or_deleting_children_lets_the_parent_go_on(team_site, team, scripts):
    chat, _ = busy_family(team_site, team, scripts, "pruned", DONE, say("Next."))
    chat.send("Queued", whenBusy="queue")
    writer, asker, delegator = children(chat)
    [checker] = children(delegator)
    ok(writer.post("/stop"))
    assert settled(chat)[-1]["data"] == {"reason": "question"}
    ok(team.delete(asker.path))
    assert settled(chat)[-1]["data"] == {"reason": "approval"}
    ok(team.delete(delegator.path))
    assert replies(settled(chat)) == ["Done.", "Next."]
    assert team.get(checker.path).status_code == 404


def test_deleting_the_parent_erases_the_family(team_site, team, scripts):
    chat, call_id = busy_family(team_site, team, scripts, "erased")
    family = [*children(chat), *children(children(chat)[2])]
    ok(team.delete(chat.path))
    assert [team.get(each.path).status_code for each in family] == [404] * 4
    assert call_id not in team.get("/approvals").text


def test_a_fork_closes_the_calls_and_leaves_the_children_to_its_source(team_site, team, scripts):
    chat, call_id = busy_family(team_site, team, scripts, "forked", DONE)
    fork = chat.fork(chat.get()["nextIndex"] - 1, message="Go on")
    assert replies(settled(fork)) == ["Done."]
    assert "forked from" in scripts.told("forked")[0]
    assert fork.get("/cost")["usage"]["inputTokens"] == 10
    assert error_of(fork.decide(call_id, "approve")) == (404, "not_found")
    ok(team.delete(fork.path))
    assert len(chat.get("/approvals")["approvals"]) == 1
    assert ok(chat.post("/stop"))["stopped"]
