"""A turn whose reply did not finish fails, keeps the text, and leaves the session usable."""

import pytest

from agentserve.testing import call, calls, fail, raw_call, say
from tests.servers import data
from tests.sessions.scripted_agents import field, replies, settled


@pytest.mark.parametrize(("finish", "code"), [("length", "output_limit"), ("refusal", "refused")])
def test_an_unfinished_reply_fails_the_turn_and_runs_no_call(variants_site, scripts, finish, code):
    name = f"unfinished {finish}"
    half = calls(call("note", text=name), raw_call("note", ""), text="Half a", finish=finish)
    chat = scripts.start(variants_site.agent(), name, half, say("reply."))
    events = settled(chat)

    [failure] = data(events, "turn.failed")
    assert (failure["code"], failure["partialText"]) == (code, "Half a")
    assert field(events, "message.completed", "text") == ["Half a"]
    assert data(events, "actions.requested") == replies(events) == variants_site.ledger(name) == []
    assert replies(settled(chat.send("Go on"))) == ["reply."]
    assert [m["text"] for m in scripts.requests(name)[1].messages] == [name, "Half a", "Go on"]


def test_a_reply_that_was_cut_off_is_no_output_even_if_it_fits(variants_site, scripts):
    chat = scripts.start(
        variants_site.agent("shaped"), "fits by luck", say('{"cents": 1}', finish="length")
    )
    assert field(settled(chat), "turn.failed", "code") == ["output_limit"]


def test_a_fenced_answer_is_read_unless_there_are_two(variants_site, scripts):
    fenced = '```json\n{"cents": 12}\n```'
    steps = (say(f"{fenced}\nor\n{fenced}"), say(f"<think>Hm.</think>Here:\n{fenced}\n"))
    chat = scripts.start(
        variants_site.agent("shaped"), "fenced", *steps, say('```{"cents": 12}```')
    )
    settled(chat)
    events = settled(chat.send("Again"))
    assert field(events, "turn.completed", "output") == [{"cents": 12}] * 2
    assert replies(events) == ['{"cents": 12}'] * 2
    assert "".join(field(events, "reasoning.appended", "delta")) == "Hm."


def test_a_failure_with_no_reply_has_no_partial_text(variants_site, scripts):
    [failure] = data(
        settled(scripts.start(variants_site.agent(), "no reply", fail(404))), "turn.failed"
    )
    assert failure.keys() == {"code", "message"}


def test_a_reply_that_announces_a_call_and_holds_none_is_asked_for_again(variants_site, scripts):
    steps = calls(text="I will refund it.", finish="tool_call"), say("I cannot.")
    chat = scripts.start(variants_site.agent(), "no call", *steps)
    assert replies(settled(chat)) == ["I cannot."]


@pytest.mark.parametrize("reasoning", ["", "Hm."])
def test_an_empty_reply_fails_its_turn_unless_it_follows_work(variants_site, scripts, reasoning):
    name, empty = f"empty {reasoning}", say("", reasoning=reasoning)
    chat = scripts.start(variants_site.agent(), name, empty, call("note", text=name), empty)
    [failure] = data(settled(chat), "turn.failed")
    assert failure["code"] == "model_error" and "no text" in failure["message"]
    assert replies(settled(chat.send("Again"))) == [""]
