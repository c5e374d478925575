"""What the agent says reaches the thread whole and once, and notifies nobody."""

import threading

import pytest

from agentserve.testing import call, fail, fail_midway, say
from tests.channels_app.slack.agents import chat_of, heard
from tests.channels_app.slack.web_api import ANN, BOT, FOREIGN, GENERAL
from tests.servers import eventually, ok


def begun(slack, model, *chunks):
    """Start a reply, and hold it once its first chunk shows."""
    model.add(say("".join(chunks), chunks=chunks, hold=(hold := threading.Event())))
    root = slack.mention("Tell me")
    [message] = eventually(lambda: slack.replies(root))
    assert message.streaming and slack.status(root) == "processing"
    return root, message, hold


def test_a_reply_is_streamed_and_a_mention_split_over_deltas_notifies_nobody(slack, model):
    root, message, hold = begun(slack, model, "Hear me, <", "!channel> and <@UBOB0001> and @here.")
    assert message.text == "Hear me, "
    hold.set()
    said = "Hear me, &lt;!channel> and &lt;@UBOB0001> and @\u2060here."
    assert slack.await_reply(root, said) == [message.text]


def test_text_goes_on_after_slack_has_closed_the_stream(slack, model):
    root, _, hold = begun(slack, model, "The start ", "and the rest.")
    slack.expire_streams()
    hold.set()
    eventually(lambda: slack.status(root) == "active")
    assert "".join(slack.shown(root)) == "The start and the rest."


def test_a_long_reply_is_split_and_its_code_block_mended(slack, model):
    lines = [f"if a < {n} && b:" for n in range(700)]
    model.add(say("```python\n" + "\n".join(lines) + "\n```", chunks=7))
    root = slack.mention("Write it")
    eventually(lambda: slack.status(root) == "active")
    shown = slack.shown(root)
    assert len(shown) > 2
    assert all(each.startswith("```python\n") and each.endswith("\n```") for each in shown)
    assert [line for each in shown for line in each.split("\n")[1:-1] if line] == lines


def test_half_a_reply_is_replaced_after_a_crash(slack_site, slack, model):
    root, _, hold = begun(slack, model, "Half of ", "this is never said.")
    slack_site.kill()
    hold.set()
    model.add(say("The whole answer."))
    slack_site.start()
    assert slack.await_reply(root, "The whole answer.") == ["The whole answer."]


def test_a_retried_model_call_shows_once_and_a_failed_turn_says_so(slack, model):
    model.add(fail_midway("A false start "), say("The answer."), fail(400, "No <!here> today."))
    root = slack.mention("Tell me")
    assert slack.await_reply(root, "The answer.") == ["The answer."]
    slack.say("More", thread=root)
    eventually(lambda: len(slack.shown(root)) == 2 and slack.status(root) == "active")
    assert "I could not finish this" in slack.shown(root)[1] and "today" in slack.shown(root)[1]


def test_a_reply_that_was_cut_off_stays_and_is_followed_by_the_failure(slack, model):
    model.add(say("Half a", finish="length"))
    root = slack.mention("Tell me all")
    eventually(lambda: len(slack.shown(root)) == 2 and slack.status(root) == "active")
    half, failure = slack.shown(root)
    assert half == "Half a" and "output limit" in failure


def test_slacks_stop_button_ends_the_turn(slack, model):
    root, _, hold = begun(slack, model, "A long ", "story.")
    slack.expire_streams()
    stop = {"type": "agent_session_stopped", "channel": GENERAL, "thread_ts": root.ts, "user": ANN}
    slack.event(stop)
    assert slack.await_reply(root, "Stopped.") == ["Stopped."]
    hold.set()


@pytest.mark.parametrize("fault", ["lost", 503, 429, "internal_error"])
def test_a_post_that_fails_is_made_once_and_the_model_is_not_asked_again(private, model, fault):
    model.add(say("Once."))
    private.fail("chat.postMessage", fault)
    assert private.await_reply(private.mention("Tell me"), "Once.") == ["Once."]


@pytest.mark.parametrize("fault", ["lost", "not_allowed", 429])
def test_a_stream_that_cannot_start_becomes_a_post(slack, model, fault):
    model.add(say("All of it.", hold=(hold := threading.Event())))
    before = slack.calls.count("chat.startStream")
    slack.fail("chat.startStream", fault)
    root = slack.mention("Tell me")
    eventually(lambda: slack.calls.count("chat.startStream") > before)
    hold.set()
    assert slack.await_reply(root, "All of it.") == ["All of it."]


def test_a_tool_posts_and_begins_a_conversation_but_not_in_an_eval(slack_site, slack, model):
    agent = slack_site.agent("desk")
    posted = ok(agent.call("announce", {"channel": GENERAL, "text": f"<!here> {slack.bot_token}"}))
    message = slack.api.messages[-1]
    assert (message.ts, message.user, message.thread_ts) == (posted["result"], BOT, None)
    assert message.shown.startswith("&lt;!here> ") and slack.bot_token not in message.shown

    model.add(say("Three orders."), say("A-1 to A-3."))
    started = ok(agent.call("announce", {"channel": GENERAL, "text": "Digest", "task": "Sum up"}))
    root = next(each for each in slack.api.messages if each.text == "Digest")
    slack.await_reply(root, "Three orders.")
    slack.say("Which?", thread=root)
    slack.await_reply(root, "A-1 to A-3.")
    assert (
        chat_of(slack_site, root).id == started["result"] and heard(model.requests[0]) == "Sum up"
    )

    for channel, cure in ((FOREIGN, "/invite"), ("#general", "not a channel's ID")):
        refused = ok(agent.call("announce", {"channel": channel, "text": "Hello"}))
        assert refused["isError"] and cure in str(refused["result"])
    count = len(slack.api.messages)
    model.add(call("announce", channel=GENERAL, text="Hello"), say("Done."))
    slack_site.agent("desk", **{"X-Agent-Eval": "live"}).start("Announce it").settle()
    assert len(slack.api.messages) == count


def test_a_reminders_answer_goes_to_its_thread(slack_site, slack, model):
    model.add(say("I will."), say("It is time."))
    root = slack.mention("Remind me")
    slack.await_reply(root, "I will.")
    slack_site.server.create_reminder(
        chat_of(slack_site, root).id, "Tell Ann", after=0.05, slug="desk"
    )
    assert slack.await_reply(root, "It is time.") == ["I will.", "It is time."]
