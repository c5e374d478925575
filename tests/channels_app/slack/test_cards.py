"""Approvals and questions, from a mention to the finished reply."""

from agentserve.testing import call, calls, say
from tests.channels_app.slack.agents import call_of, chat_of, heard
from tests.channels_app.slack.web_api import ANN, BOB, CYD, DIRECT
from tests.servers import data, eventually


def test_a_mention_leads_to_a_card_and_its_button_to_a_reply_through_a_crash(
    slack_site, slack, model
):
    model.add(call("refund", order="A-1"), say("The money for A-1 is on its way."))
    root = slack.mention("Please refund A-1")
    slack.deliver(root, attempt=1)
    [card] = slack.await_cards(root)
    assert heard(model.requests[0]) == "Ann: Please refund A-1"
    assert "`refund`" in card.shown and 'Order: "A-1"' in card.shown
    assert list(card.buttons) == ["Approve", "Deny"]

    slack_site.kill()
    slack_site.start()
    slack.deliver(root, attempt=2)
    slack.press(card, "Approve", user=ANN)
    assert eventually(lambda: slack.whispered(root)) == [
        (ANN, "You are not among this agent's approvers.")
    ]
    assert slack_site.ledger("A-1") == []

    approve, deny = card.buttons.values()
    for button in (approve, approve, deny):
        slack.press(card, "", user=CYD, button=button)
    assert slack.await_reply(root, "The money for A-1 is on its way.")[:-1] == [card.shown]
    assert f"Approved by <@{CYD}>" in card.shown and not card.buttons
    eventually(lambda: len(slack.whispered(root)) == 3)
    assert slack.whispered(root)[-1] == (CYD, f"The approval was approved by slack:{CYD}.")
    assert len(slack_site.ledger("A-1")) == 1
    events = chat_of(slack_site, root).events()
    assert len(data(events, "message.received")) == 1
    assert [each["by"] for each in data(events, "approval.resolved")] == [f"slack:{CYD}"]


def test_each_card_decides_its_own_call_and_stays_decided(slack_site, slack, model):
    both = calls(call("refund", order="B-1"), call("refund", order="B-2"), text="Two, then.")
    model.add(both, say("Only B-2."))
    root = slack.mention("Refund both")
    first, second = slack.await_cards(root, 2)
    assert slack.shown(root)[0] == "Two, then."

    slack.press(second, "Approve", user=CYD)
    assert slack.await_cards(root, 1) == [first]
    slack.press(first, "Deny", user=CYD)
    slack.await_reply(root, "Only B-2.")
    assert "B-1" in first.shown and "Denied" in first.shown and not first.buttons
    assert "B-2" in second.shown and "Approved" in second.shown and not second.buttons
    assert (len(slack_site.ledger("B-1")), len(slack_site.ledger("B-2"))) == (0, 1)


def test_this_agents_approvers_cannot_decide_a_peers_call(slack_site, slack, model):
    model.add(call("front__send_message", message="Refund it"), call("refund", order="P-1"))
    root = slack.mention("Ask the front")
    eventually(lambda: slack.status(root) == "suspended")
    [card], chat = slack.replies(root), chat_of(slack_site, root)
    call_id = chat.wait_for("approval.requested")["callId"]

    # A card that is already posted may still have the button.
    slack.press(card, "", user=CYD, button={"action_id": "agentserve_approve", "value": call_id})
    assert eventually(lambda: slack.whispered(root)) == [
        (CYD, "Deciding this call needs the right to approve for the agent front.")
    ]
    assert "Decide it here" in card.shown and not card.buttons
    assert len(chat.get("/approvals")["approvals"]) == 1 and slack_site.ledger("P-1") == []
    chat.post("/stop")


def test_a_message_waits_behind_a_card_which_shows_a_decision_made_elsewhere(
    slack_site, slack, model
):
    model.add(call("refund", order="<!channel> \u202e"), say("Not done."), say("No news."))
    root = slack.mention("Refund it")
    [card] = slack.await_cards(root)
    assert r'Order: "\u003c!channel> \u202e"' in card.shown

    slack.say("Any news?", thread=root)
    eventually(lambda: "An approval is pending on its card above" in slack.shown(root)[-1])
    chat_of(slack_site, root).decide(call_of(card), "deny", reason="Ask <!here> first")
    slack.await_reply(root, "Not done.", "No news.")
    assert "Denied by" in card.shown and "Ask &lt;!here&gt; first" in card.shown


def test_a_card_that_missed_its_outcome_shows_it_at_the_next_press(slack_site, slack, model):
    model.add(call("refund", order="M-1"), say("Not done."))
    root = slack.mention("Refund M-1")
    [card] = slack.await_cards(root)
    slack.fail("chat.update", "cant_update_message")
    chat_of(slack_site, root).decide(call_of(card), "deny")
    slack.await_reply(root, "Not done.")

    slack.press(card, "Approve", user=CYD)
    eventually(lambda: slack.whispered(root))
    assert "Denied" in card.shown and not card.buttons and slack_site.ledger("M-1") == []


def test_a_subagents_call_gets_its_card_in_the_same_thread(slack_site, slack, model):
    delegate = call("task", subagent="clerk", prompt="Refund S-1")
    model.add(delegate, call("refund", order="S-1"), say("Refunded."), say("The clerk did it."))
    root = slack.mention("Have S-1 refunded")
    [card] = slack.await_cards(root)
    assert card.shown.startswith("The subagent clerk asks to run `refund`.")
    slack.press(card, "Approve", user=CYD)
    assert slack.await_reply(root, "The clerk did it.")[:-1] == [card.shown]
    assert "Approved" in card.shown and len(slack_site.ledger("S-1")) == 1


def test_what_a_card_cannot_show_cannot_be_approved_on_it(slack_site, slack, model):
    model.add(call("refund", order="x" * 9000), say("Dropped."))
    root = slack.mention("Refund the long one")
    [card] = slack.await_cards(root)
    assert list(card.buttons) == ["Deny"] and "/admin/approvals/" in card.shown
    slack.press(card, "Deny", user=CYD)
    slack.await_reply(root, "Dropped.")


def test_with_no_approver_named_a_card_has_no_buttons_and_a_press_counts_for_nothing(
    slack_site, private, model
):
    model.add(call("refund", order="C-1"))
    root = private.mention("Refund C-1")
    eventually(lambda: private.status(root) == "suspended")
    [card], chat = private.replies(root), chat_of(slack_site, root)
    assert not card.buttons and "Nobody may approve in Slack" in card.shown

    [pending] = chat.get("/approvals")["approvals"]
    private.press(card, "", button={"action_id": "agentserve_approve", "value": pending["callId"]})
    eventually(lambda: private.whispered(root))
    chat.post("/stop")
    private.await_reply(root, "Stopped.")
    assert "Cancelled" in card.shown and slack_site.ledger("C-1") == []


def test_a_question_is_for_the_person_asked_and_for_approvers(slack, model):
    ask = call("ask", question="Which size?", options=["Small", "Large"])
    model.add(ask, ask, say("Large, then small."), say("Noted, Bob."))
    root = slack.mention("Order two shirts")
    [card] = slack.await_cards(root)
    slack.press(card, "Small", user=BOB)
    slack.say("Take medium", user=BOB, thread=root)
    eventually(lambda: "A question is pending" in slack.shown(root)[-1])
    assert [user for user, _ in slack.whispered(root)] == [BOB]

    slack.may_name.add(f"<@{ANN}>")
    slack.press(card, "Large", user=ANN)
    eventually(lambda: not card.buttons)
    [again] = slack.await_cards(root)
    slack.press(again, "Small", user=CYD)
    slack.await_reply(root, "Large, then small.", "Noted, Bob.")
    answers = [m["text"] for m in model.requests[2].messages if m["role"] == "tool"]
    assert ["Large" in answers[0], "Small" in answers[1]] == [True, True]
    assert f"Answered by <@{ANN}>: Large" in card.shown


def test_even_an_approvers_own_words_are_no_answer_for_another(slack, model):
    model.add(call("ask", question="Which order?"), say("Found it."), say("No, Cyd."))
    root = slack.mention("Where is it?")
    eventually(lambda: slack.status(root) == "suspended")
    slack.say("List her notes", user=CYD, thread=root)
    eventually(lambda: "A question is pending" in slack.shown(root)[-1])
    slack.may_name.add(f"<@{ANN}>")
    slack.say("D-4", thread=root)
    slack.await_reply(root, "Found it.", "No, Cyd.")
    assert "D-4" in model.requests[1].messages[-1]["text"]


def test_a_reply_answers_a_question(slack, model):
    model.add(call("ask", question="Which order?"), say("Found it."))
    root = slack.say("Where is it?", channel=DIRECT)
    eventually(lambda: slack.status(root) == "suspended")
    slack.may_name.add(f"<@{ANN}>")
    slack.say("D-4", channel=DIRECT, thread=root)
    slack.await_reply(root, "Found it.")
    assert model.requests[1].messages[-1]["role"] == "tool"
    assert "D-4" in model.requests[1].messages[-1]["text"]
