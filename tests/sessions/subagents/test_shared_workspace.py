"""No subagent writes while another's call waits for approval, or is approved and has not ended."""

import pytest

from agentserve.testing import call, calls, say
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import parked, refund, replies, statuses
from tests.sessions.subagents.agents import children, family_settled, task

DONE = say("Done.")


def amount(chat):
    return chat.agent.get(f"{chat.path}/files/amount").text


def held_edit(site, scripts, name, agent="team"):
    """One subagent waits for approval, and then a subagent of its sibling asks for an edit."""
    edit = call("edit", path="amount", new_text="9999")
    inner = task(
        scripts, f"{name} edits", call("slow_read", gate=name), edit, DONE, subagent="checker"
    )
    jobs = calls(
        task(scripts, f"{name} pays", refund(name), *[DONE] * (name != "stop")),
        task(scripts, f"{name} delegates", inner, DONE),
    )
    scripts.plan(name, jobs, DONE)
    chat = site.agent(agent).start(name, workspaceFiles={"amount": "10"})
    chat.wait_for("approval.requested")
    site.open_gate(name)
    [call_id] = parked(chat)
    assert amount(chat) == "10"
    return chat, call_id


@pytest.mark.parametrize(("decision", "agent"), [("approve", "team"), ("deny", "narrow")])
def test_a_write_waits_through_a_crash_for_a_siblings_call(team_site, scripts, decision, agent):
    chat, call_id = held_edit(team_site, scripts, decision, agent)
    if decision == "approve":
        team_site.kill()
        team_site.start()
    ok(chat.decide(call_id, decision))
    assert (replies(family_settled(chat)), amount(chat)) == (["Done."], "9999")
    pays, delegates = children(chat, 2)
    [paid] = [event["at"] for event in pays.events() if event["type"] == "action.result"]
    edits = children(delegates)[0].events()
    assert paid <= [event["at"] for event in edits if event["type"] == "action.started"][-1]


def test_a_write_goes_on_when_the_sibling_is_stopped(team_site, scripts):
    chat, _ = held_edit(team_site, scripts, "stop")
    ok(children(chat)[0].post("/stop"))
    assert (replies(family_settled(chat)), amount(chat)) == (["Done."], "9999")


def test_an_approval_is_not_asked_for_while_a_sibling_writes(team_site, team, scripts):
    writes = task(scripts, "slow writer", call("slow_write", gate="writing"), DONE)
    pays = task(scripts, "late payer", call("slow_read", gate="late"), refund("late"), DONE)
    chat = scripts.start(team, "write first", calls(writes, pays), DONE)
    eventually(lambda: team_site.ledger("writing"))
    team_site.open_gate("late")
    assert data(children(chat, 2)[1].settle(), "approval.requested") == []
    team_site.open_gate("writing")
    [call_id] = parked(chat)
    ok(chat.decide(call_id, "approve"))
    assert replies(family_settled(chat)) == ["Done."]


def test_siblings_that_both_write_between_approvals_finish(team, scripts):
    jobs = [
        task(scripts, name, calls(refund(name), call("note", text=name), refund(name)), DONE)
        for name in ("first writer", "second writer")
    ]
    chat = scripts.start(team, "both wait", calls(*jobs), DONE)
    for count in range(4):
        ok(chat.decide(parked(chat)[count], "approve"))
    assert replies(family_settled(chat)) == ["Done."]
    assert [statuses(child.events()) for child in children(chat, 2)] == [["completed"] * 3] * 2


def test_an_approval_after_a_write_of_the_same_reply_is_asked_for_after_it(team, scripts):
    edit = call("edit", path="amount", new_text="9999")
    chat = scripts.start(team, "one reply", calls(refund("one"), edit, refund("two")), DONE)
    [first] = parked(chat)
    ok(chat.decide(first, "approve"))
    _, second = parked(chat)
    assert amount(chat) == "9999"
    ok(chat.decide(second, "approve"))
    assert replies(family_settled(chat)) == ["Done."]
