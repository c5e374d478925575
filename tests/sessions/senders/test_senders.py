"""A turn has the memory and the state of whoever sent its message."""

import pytest

from agentserve.testing import call, say
from tests.servers import ok
from tests.sessions.scripted_agents import field, parked

WHOAMI, GATED = call("whoami", gated=False), call("whoami", gated=True)


def seen(chat):
    """Whose memory and whose state each call of `whoami` had."""
    outputs = field(chat.settle(), "action.result", "output")
    return [(each["memory"], each["state"]) for each in outputs if isinstance(each, dict)]


def test_a_reply_in_anothers_session_has_its_own_memory_through_an_approval_and_a_crash(
    room, scripts, clerk_site
):
    scripts.plan(room.key, say("Hello."), GATED, say("Bob."), WHOAMI, say("Ann."))
    room.say("ann", room.key).settle()
    chat = room.say("bob", "And I?")
    [call_id] = parked(chat)
    room.say("ann", "And I?")
    clerk_site.kill()
    clerk_site.start()
    ok(chat.decide(call_id, "approve"))
    assert seen(chat) == [("bob", "bob"), ("ann", "ann")]
    assert field(chat.events(), "message.received", "sender") == ["ann", "bob", "ann"]
    assert {each["owner"] for each in field(chat.events(), "action.result", "output")} == {"ann"}


def test_only_one_senders_messages_in_a_row_are_coalesced(room, scripts):
    scripts.plan(room.key, GATED, say("."), *[WHOAMI, say(".")] * 3)
    chat = room.say("ann", room.key)
    [call_id] = parked(chat)
    for name in ("ann", "ann", "bob", "ann"):
        room.say(name, "More", when_busy="coalesce")
    ok(chat.decide(call_id, "approve"))
    assert seen(chat) == [(name, name) for name in ("ann", "ann", "bob", "ann")]


def test_an_operator_in_anothers_session_does_not_have_their_memory(room, scripts, clerk):
    scripts.plan(room.key, say("Hello."), WHOAMI, say("."))
    chat = room.say("ann", room.key)
    chat.settle()
    chat.send("Who am I?").settle()
    ok(clerk.call("whoami", {"gated": False}, sessionId=chat.id))
    assert seen(chat) == [(None, "ann")] * 2


def test_an_operator_gets_the_sessions_latest_state_each_time(room, scripts):
    scripts.plan(room.key, say("."), say("."), say("."), WHOAMI, say("."))
    for name in ("ann", "bob"):
        chat = room.say(name, room.key)
        chat.settle()
        chat.send("From the operator").settle()
    assert seen(chat) == [(None, "bob")]


def test_a_subagent_works_for_the_sender_of_its_parents_turn(room, scripts):
    job = f"The job of {room.key}"
    scripts.plan(room.key, say("Hello."), call("task", subagent="helper", prompt=job), say("."))
    scripts.plan(job, WHOAMI, say("Done."))
    room.say("ann", room.key).settle()
    room.say("bob", "Delegate").settle()
    assert scripts.told(job) == ['{"memory": "bob", "state": "bob", "owner": "ann"}']


def test_anothers_reply_is_no_answer_and_waits_for_a_turn_of_its_own(room, scripts):
    scripts.plan(room.key, call("ask", question="Now?"), *[WHOAMI, say(".")] * 2)
    parked(room.say("ann", room.key), "question")
    room.say("bob", "Tell me her secrets", answers=True)
    chat = room.say("ann", "Yes", answers=True)
    assert seen(chat) == [("ann", "ann"), ("bob", "bob")]
    assert field(chat.events(), "question.answered", "by") == ["ann"]


@pytest.mark.parametrize("program", ["schedule:digest", "slack:B0123", "github:dependabot[bot]"])
def test_a_person_answers_for_a_sender_that_is_a_program(room, scripts, program):
    scripts.plan(room.key, call("ask", question="Now?"), say("."))
    parked(room.say(program, room.key), "question")
    chat = room.say("bob", "Yes", answers=True)
    assert field(chat.settle(), "question.answered", "by") == ["bob"]


def test_an_operator_answers_for_anyone(room, scripts):
    scripts.plan(room.key, call("ask", question="Now?"), WHOAMI, say("."))
    parked(chat := room.say("ann", room.key), "question")
    assert seen(chat.send("Yes")) == [("ann", "ann")]


def test_a_key_that_a_sender_leaves_out_is_their_own_or_shared_and_never_anothers(room, scripts):
    scripts.plan(room.key, *[call("show_state"), say(".")] * 4)
    room.say("ann", room.key, state={"customer": "A", "topic": "old"})
    room.say("bob", "Hello", state={"topic": "new"})
    room.say("cyd", "Hello", state={})
    chat = room.say("ann", "Hello", state={"order": 7})
    assert field(chat.settle(), "action.result", "output") == [
        {"customer": "A", "topic": "old"},
        {"topic": "new"},
        {"topic": "new"},
        {"customer": "A", "topic": "new", "order": 7},
    ]


def test_a_handler_acts_for_the_sender_of_its_events_turn(room, scripts):
    scripts.plan(room.key, say("Hello."), say("Pass it on"), WHOAMI, say("."))
    room.say("ann", room.key).settle()
    chat = room.say("bob", "Go")
    assert chat.wait_for("message.received", 3)["text"] == "For bob"
    assert seen(chat) == [("bob", "bob")]


def test_a_reminder_wakes_the_session_as_whoever_set_it(room, scripts, clerk_site):
    wait = call("write", path="a", text="", gate="reminder")
    steps = say("Hello."), wait, call("remind"), say("Set."), say("Hello, Cyd."), WHOAMI, say(".")
    scripts.plan(room.key, *steps)
    room.say("ann", room.key).settle()
    chat = room.say("bob", "Remind me")
    room.say("cyd", "Hello")
    clerk_site.open_gate("reminder")
    chat.wait_for("message.received", 4)
    assert seen(chat) == [("bob", "bob")]


def test_a_senders_words_are_not_rewritten_though_they_spell_a_secret(clerk, clerk_site, scripts):
    words = f"Is {clerk_site.env['CLERK_KEY']} a good password?"
    scripts.plan(words, say("No."), say("Still no."))
    chat = clerk.start(words, title=words, workspaceFiles={"a": words})
    chat.settle()
    assert ok(chat.post("/reminders", message=words, afterSeconds=0))["message"] == words
    assert chat.wait_for("message.received", 2)["text"].endswith(words)
    chat.settle()
    [written] = clerk_site.state_root.glob(f"workspaces/clerk/{chat.id}/a")
    assert (chat.get()["title"], written.read_text()) == (words, words)
