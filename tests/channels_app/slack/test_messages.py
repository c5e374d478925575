"""Which messages wake the agent, and what it is told."""

import threading

from agentserve.testing import call, say
from tests.channels_app.slack.agents import chat_of, health, heard
from tests.channels_app.slack.web_api import ALERTS, ANN, BOB, BOT, CYD, DIRECT, GENERAL, NAMES
from tests.servers import data, eventually

END_THE_WAIT = """
from channels_app import models
from channels_app.deliveries import actions
for row in models.Delivery.objects.filter(name="watched", status="waiting"):
    print(f"{row.summary}, in {(row.due_at - row.created_at).seconds // 60} minutes")
    actions.retry(row.uid, "test")
"""


def test_a_direct_message_is_read_as_typed_and_answered_in_its_thread(slack_site, slack, model):
    model.add(say("Yes."), say("Again, yes."))
    typed = "Is 1 &lt; 2 at <https://shop.test/a?b&amp;c|the shop> in <#C1|sales>? \x00"
    root = slack.say(typed, channel=DIRECT)
    slack.await_reply(root, "Yes.")
    assert heard(model.requests[0]) == (
        "Is 1 < 2 at [the shop](https://shop.test/a?b&c) in #sales? \ufffd"
    )

    slack.say("Sure?", channel=DIRECT, thread=root)
    assert slack.await_reply(root, "Again, yes.") == ["Yes.", "Again, yes."]
    assert len(model.requests[1].messages) == 3
    assert chat_of(slack_site, root).get()["channel"] == "slack"


def test_talk_that_is_not_for_the_agent_is_left_alone_until_it_is_called_in(slack, model):
    root = slack.say("The printer is down")
    for number in range(20):
        slack.say(f"Try {number}", user=BOB, thread=root)
    slack.mention("Loop!", thread=root, bot_id="BOTHER01", username="Other")
    slack.event({"type": "message", "subtype": "message_changed"})
    slack.event({"type": "reaction_added", "user": ANN})

    model.add(say("Turn it on."), say("You are welcome."))
    slack.mention("Any idea?", thread=root)
    slack.await_reply(root, "Turn it on.")
    told = heard(model.requests[0])
    assert told.startswith("[Earlier in this thread]\nAnn: The printer is down\nBob: Try 0\n")
    assert "Bob: Try 19\n" in told and told.count("printer") == 1
    assert told.endswith("[The new message]\nAnn: Any idea?")

    slack.say(f"<@{BOB}> did you see that?", thread=root)
    slack.say("Thanks", user=BOB, thread=root)
    slack.await_reply(root, "You are welcome.")
    assert heard(model.requests[1]) == "Bob: Thanks"


def test_one_persons_messages_to_a_busy_thread_get_one_answer(slack_site, slack, model):
    model.add(say("Looking.", hold=(hold := threading.Event())), say("Both noted."), say("Hi Bob."))
    root = slack.mention("One")
    model.wait_for_requests(1)
    for count, (text, user) in enumerate([("Two", ANN), ("Three", ANN), ("Four", BOB)], 2):
        slack.say(text, user=user, thread=root)
        chat_of(slack_site, root).wait_for("message.received", count)
    hold.set()
    assert slack.await_reply(root, "Hi Bob.") == ["Looking.", "Both noted.", "Hi Bob."]
    assert [heard(each) for each in model.requests[1:]] == ["Ann: Two\n\nAnn: Three", "Bob: Four"]


def test_a_reply_in_anothers_thread_does_not_reach_their_memory(slack_site, slack, model):
    model.add(call("memory", action="save", name="pin", text="4711"), say("Saved."))
    root = slack.mention("Keep my PIN")
    slack.await_reply(root, "Saved.")
    for user in (BOB, ANN):
        model.add(call("memory", action="read", name="pin"), say(f"Looked, {NAMES[user]}."))
        slack.say("What is the PIN?", user=user, thread=root)
        slack.await_reply(root, f"Looked, {NAMES[user]}.")
    _, for_bob, for_ann = data(chat_of(slack_site, root).events(), "action.result")
    assert "4711" not in str(for_bob["output"]) and "4711" in str(for_ann["output"])


def test_in_a_watched_channel_edits_settle_and_a_deletion_cancels(slack_site, slack, model):
    model.add(say("Restart db-2."))
    slack.say("Disk full", channel=ALERTS, bot_id="BOTHER01", subtype="bot_message")
    regretted = slack.say("Wrong channel", channel=ALERTS)
    slack.delete(regretted)
    slack.deliver(regretted, attempt=1)
    root = slack.say("db-1 is down", channel=ALERTS)
    slack.edit(root, "db-2 is down")
    assert slack_site.manage("shell", "-v0", "-c", END_THE_WAIT) == "db-2 is down, in 60 minutes"
    slack.await_reply(root, "Restart db-2.")
    assert heard(model.requests[0]) == "Ann: db-2 is down"
    assert slack.replies(regretted) == []

    model.add(say("Good."))
    slack.edit(root, "db-2 was down")
    slack.say("It is back", channel=ALERTS, thread=root)
    slack.await_reply(root, "Good.")
    assert len(data(chat_of(slack_site, root).events(), "message.received")) == 2


def test_a_thread_can_be_its_authors_alone_and_the_agent_some_peoples(private, model):
    model.add(say("Hello, Ann."), say("Still Ann."))
    root = private.mention("Hello")
    private.await_reply(root, "Hello, Ann.")
    private.say("Just talking", user=BOB, thread=root)
    private.mention("Me too", user=BOB, thread=root)
    stranger = private.mention("Hello", user=CYD)
    private.say("Hello", channel=DIRECT)
    private.say("Again", thread=root)
    private.await_reply(root, "Still Ann.")
    assert heard(model.requests[1]) == "Ann: Again"
    assert private.whispered(root) == [
        (BOB, "Only the person who began this conversation may go on with it.")
    ]
    assert eventually(lambda: private.whispered(stranger))[0][0] == CYD
    assert "chat.startStream" not in private.calls


def test_a_watched_bots_alert_is_read_with_its_attachments(private, model):
    model.add(say("Free some space."))
    attachments = [{"title": "Disk full", "fields": [{"title": "Host", "value": "db-1"}]}]
    alert = {"bot_id": "BOTHER01", "username": "Monitor", "attachments": attachments}
    root = private.say("", channel=ALERTS, user=None, subtype="bot_message", **alert)
    private.await_reply(root, "Free some space.")
    assert heard(model.requests[0]) == "Monitor: Disk full\nHost: db-1"


def test_a_forwarded_message_is_read_as_a_quotation_and_a_link_preview_is_not(slack, model):
    model.add(say("Refund her."))
    forwarded = {"is_share": True, "is_msg_unfurl": True, "author_name": "Kim"}
    forwarded |= {"text": "A1 came broken\nPlease help", "files": [{"name": "a1.jpg"}]}
    preview = {"from_url": "https://shop.test", "title": "The shop", "text": "Welcome!"}
    root = slack.say("What now?", channel=DIRECT, attachments=[forwarded, preview])
    slack.await_reply(root, "Refund her.")
    assert heard(model.requests[0]) == (
        "What now?\n[Forwarded message from Kim]\n> A1 came broken\n> Please help\n> [File: a1.jpg]"
    )


def test_text_and_a_mention_that_are_only_in_blocks_are_read(slack, model):
    model.add(say("On it."))
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": f"<@{BOT}> db-1 is down"}}]
    root = slack.say("", blocks=blocks)
    slack.await_reply(root, "On it.")
    assert heard(model.requests[0]) == "Ann: db-1 is down"


def test_opening_the_app_shows_the_suggested_prompts(slack):
    slack.event({"type": "app_home_opened", "tab": "messages", "channel": DIRECT, "user": ANN})
    prompt = {"title": "Where is my order?", "message": "Where is my order?"}
    assert eventually(lambda: slack.api.prompts) == [(DIRECT, [prompt])]


def test_the_socket_comes_back_after_failed_reconnects_and_health_tells(slack_site, slack, model):
    before = slack.connections
    slack.disconnect("warning")
    eventually(lambda: slack.connections == before + 1 and len(slack.sockets) == 1)
    assert health(slack_site) == {"state": "ok", "text": "Connected to Slack as @desk in Acme."}

    slack.fail("link", 500)
    slack.fail("apps.connections.open", opening := threading.Event())
    slack.disconnect()
    slack.drop()
    eventually(lambda: health(slack_site)["state"] == "error")
    opening.set()

    model.add(say("I am back."))
    slack.await_reply(slack.say(f"<@{BOT}> There?", channel=GENERAL), "I am back.")
    assert health(slack_site)["state"] == "ok"
    assert not any(
        secret in slack_site.server.log for secret in (*slack.tokens().values(), "ticket=")
    )


def test_what_was_written_while_the_server_was_down_is_answered_once(slack_site, slack, model):
    model.add(say("Hello."))
    old = slack.mention("Hi")
    slack.await_reply(old, "Hello.")
    slack_site.kill()
    # Slack sends no event for these.
    slack.api.add(GENERAL, BOB, "Lunch, anyone?")
    slack.api.add(GENERAL, ANN, "And now?", old.ts)
    new = slack.api.add(GENERAL, BOB, f"<@{BOT}> Are you there?")
    model.add(say("Back."), say("Back."), say("Once."))
    slack_site.start()
    slack.await_reply(old, "Hello.", "Back.")
    slack.await_reply(new, "Back.")

    slack.deliver(new, attempt=2)
    slack.say("How often?", thread=new)
    assert slack.await_reply(new, "Once.") == ["Back.", "Once."]
