"""With `wait=False` the conversation goes on, and the decision wakes it."""

import pytest

from agentserve.testing import call, calls, say
from tests.cli.shell import agentserve, printed
from tests.servers import Chat, data, error_of, eventually, ok
from tests.sessions.deferred.steps import PENDING, heard, refund, requested
from tests.sessions.scripted_agents import field, parked, replies, settled, statuses

LONG = say("Well " * 999, delay=1)


def test_the_edited_call_runs_once_as_its_requester_after_more_talk_and_a_crash(
    office_site, office, scripts, name
):
    def speak(sender, text, mood):
        body = {"text": text, "key": name, "state": {"room": f"{name} room", "mood": mood}}
        sent = office.post("/channels/room/say", json=body, headers={"X-Name": sender})
        return Chat(office, ok(office.get(f"/session/{sent.headers['X-Agent-Sessions']}")))

    scripts.plan(name, refund(name), PENDING, say("Welcome."), say("Hello."), say("You get 500."))
    chat = speak("ann", name, "cross")
    call_id = requested(chat)
    assert "has not run" in scripts.told(name)[0]
    speak("ann", "Thanks!", "glad")
    settled(speak("bob", "Hi", "bored"))
    eventually(lambda: office_site.ledger(f"{name} room")[2:])
    office_site.kill()
    office_site.start()
    assert office_site.ledger(name) == []
    ok(chat.decide(call_id, "approve", input={"cents": 500}))

    [output] = field(settled(chat), "action.result", "output")
    assert [output[key] for key in ("sender", "memory", "mood")] == ["ann", "ann", "cross"]
    assert output["by"] == "loopback"
    assert office_site.ledger(name) == [{"callId": call_id, "about": name, "cents": 500}]
    assert call_id in heard(scripts, name)[-1] and '"cents": 500' in heard(scripts, name)[-1]
    posted = {"about": f"{name} room", "to": "ann", "text": "You get 500."}
    eventually(lambda: posted in office_site.ledger())
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")


def test_a_denial_wakes_the_conversation_with_its_reason(office_site, office, scripts, name):
    chat = scripts.start(office, name, refund(name), PENDING, say("Sorry."))
    ok(chat.decide(requested(chat), "deny", reason="Too late"))
    assert (statuses(settled(chat)), replies(chat.events())[-1]) == (["denied"], "Sorry.")
    assert "Too late" in heard(scripts, name)[-1] and not office_site.ledger(name)


def test_an_expiry_wakes_the_conversation(office, scripts, name):
    chat = scripts.start(office, name, call("hurry"), PENDING, say("Nobody came."))
    assert chat.wait_for("turn.completed", 2)["result"] == "Nobody came."
    assert statuses(settled(chat)) == ["denied"] and "in time" in heard(scripts, name)[-1]


def test_messages_and_decisions_wait_behind_an_approved_call_that_runs(
    office_site, office, scripts, name
):
    both = calls(refund(name, gate=name), refund(f"{name} 2"))
    chat = scripts.start(office, name, both, PENDING, say("One."), say("Two."), say("Welcome."))
    first, second = field(settled(chat), "approval.requested", "callId")
    ok(chat.decide(first, "approve"))
    eventually(lambda: office_site.ledger(name))
    ok(chat.decide(second, "approve"))
    chat.send("Thanks!")
    office_site.open_gate(name)
    assert statuses(settled(chat)) == ["completed"] * 2
    assert replies(chat.events())[1:] == ["One.", "Two.", "Welcome."]


def test_the_same_call_is_not_put_up_twice(office, scripts, name):
    chat = scripts.start(office, name, refund(name), PENDING, refund(name), PENDING)
    call_id = requested(chat)
    assert requested(chat.send("Any news?")) == call_id
    assert call_id in scripts.told(name)[-1] and len(chat.get("/approvals")["approvals"]) == 1


def test_a_conversation_has_at_most_twenty_open_requests(office, scripts, name):
    chat = scripts.start(office, name, calls(*(refund(str(n)) for n in range(21))), PENDING)
    assert statuses(settled(chat)) == ["failed"] and len(chat.get("/approvals")["approvals"]) == 20


def cut_short(chat, how):
    """Either way, the model is then asked about one more message."""
    if how == "stop":
        assert ok(chat.post("/stop"))["stopped"]
    return chat.send("Enough", whenBusy="queue" if how == "stop" else how)


@pytest.mark.parametrize("how", ["stop", "interrupt", "cancelApprovals"])
def test_a_request_is_cancelled_with_its_turn_or_by_name_and_the_model_is_told(
    office_site, office, scripts, name, how
):
    reply = PENDING if how == "cancelApprovals" else LONG
    chat = scripts.start(office, name, refund(name), reply, say("Dropped."))
    eventually(lambda: scripts.requests(name)[1:])
    call_id = chat.wait_for("approval.requested")["callId"]
    if how == "cancelApprovals":
        assert requested(chat) and ok(chat.post("/stop", cancelApprovals=True))["stopped"]
        assert requested(chat)
        chat.send("Forget it")
    else:
        cut_short(chat, how)
    events = settled(chat)
    assert field(events, "approval.resolved", "decision") == ["cancel"]
    assert statuses(events) == ["interrupted"] and "did not run" in heard(scripts, name)[-2]
    assert error_of(chat.decide(call_id, "approve")) == (409, "already_resolved")
    assert not office_site.ledger(name)


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_cutting_a_later_reply_short_loses_no_request_and_no_approved_call(
    office_site, office, scripts, name, how
):
    both = calls(refund(name), refund(f"{name} 2"))
    chat = scripts.start(office, name, both, PENDING, LONG, say("Paid."), say("Sorry."))
    first, second = field(settled(chat), "approval.requested", "callId")
    assert not ok(chat.post("/stop"))["stopped"]
    chat.send("Tell me a story", whenBusy="interrupt")
    eventually(lambda: scripts.requests(name)[2:])
    ok(chat.decide(first, "approve"))

    cut_short(chat, how).wait_for("turn.completed", 3)

    events = settled(chat)
    assert field(events, "turn.failed", "code") == ["interrupted"]
    assert (statuses(events), len(office_site.ledger(name))) == (["completed"], 1)
    assert [each["callId"] for each in chat.get("/approvals")["approvals"]] == [second]


def test_a_plain_follow_up_that_interrupts_a_later_turn_spares_the_request(office, scripts, name):
    chat = scripts.start(office, name, refund(name), PENDING, LONG, say("."))
    requested(chat)
    chat.send("Tell me a story")
    eventually(lambda: scripts.requests(name)[2:])
    assert field(settled(chat.send("Enough")), "turn.failed", "code") == ["interrupted"]
    assert len(chat.get("/approvals")["approvals"]) == 1


def test_a_fork_at_any_point_leaves_the_call_with_the_original(office_site, office, scripts, name):
    chat = scripts.start(office, name, refund(name), PENDING, say("Paid."), say("Elsewhere."))
    ok(chat.decide(requested(chat), "approve"))
    events = settled(chat)
    asked = next(e["index"] for e in events if e["type"] == "approval.requested")
    for index in range(asked, len(events)):
        fork = chat.fork(index)
        assert len(statuses(settled(fork))) == 1 and not fork.get("/approvals")["approvals"]
    settled(chat.fork(asked, message="Was it paid?"))
    assert "forked from" in heard(scripts, name)[-2] and len(office_site.ledger(name)) == 1


def test_the_call_runs_though_the_budget_is_used_up(office_site, scripts, name):
    dear = say("Pending.", usage={"input_tokens": 500_000, "output_tokens": 1})
    chat = scripts.start(office_site.agent("thrifty"), name, refund(name), dear)
    ok(chat.decide(requested(chat), "approve"))
    events = settled(chat)
    assert statuses(events) == ["completed"]
    assert field(events, "turn.failed", "code") == ["cost_limit"]


def test_the_commands_report_the_finished_turn_and_follow_the_one_that_is_woken(
    office_site, office, scripts, name
):
    def command(*arguments):
        target = ["--url", office_site.url, "--slug", "office"]
        return agentserve(*arguments, *target, cwd=office_site.folder)

    scripts.plan(name, refund(name), PENDING, say("Paid."))
    report = printed(command("run", "-m", name))
    assert (report["status"], report["response"]) == ("completed", "It is with our team.")
    assert command("approvals", "approve", report["approvals"][0]["callId"]).stdout == "Paid.\n"


def test_a_subagent_waits_since_nothing_could_wake_it(office, scripts, name):
    scripts.plan(f"{name} job", call("credit"), say("Credited."))
    job = call("task", subagent="helper", prompt=f"{name} job")
    chat = scripts.start(office, name, job, say("Done."))
    ok(chat.decide(*parked(chat), "approve"))
    assert replies(settled(chat)) == ["Done."]


def test_a_dry_run_asks_nobody(office, scripts, name):
    scripts.plan(name, refund(name), say("Done."))
    events = settled(office.start(name, dryRun=True))
    assert field(events, "action.result", "stubbed") == [True]
    assert not data(events, "approval.requested")


def test_a_call_whose_tool_has_gone_fails_and_the_conversation_is_told(
    office_site, office, office_folder, scripts, name
):
    chat = scripts.start(office, name, call("retired"), PENDING, say("It failed."))
    call_id = requested(chat)
    office_site.kill()
    (office_folder / "office/agent/tools/retired.py").unlink()
    office_site.start()
    ok(chat.decide(call_id, "approve"))
    assert (statuses(settled(chat)), replies(chat.events())[-1]) == (["failed"], "It failed.")
