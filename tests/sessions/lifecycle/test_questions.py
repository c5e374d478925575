import pytest

from agentserve.testing import call, calls, say
from tests.servers import data, error_of, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses

COLOUR = call("ask", question="Which colour?", options=["red", "blue"])


@pytest.fixture(scope="module")
def agent(variants_site):
    return variants_site.agent()


def test_a_question_parks_the_turn_until_its_one_answer(agent, scripts):
    chat = scripts.start(agent, "question", COLOUR, say("Blue it is."))
    [call_id] = parked(chat, "question")
    asked = chat.wait_for("question.requested")
    assert (asked["question"], asked["options"]) == ("Which colour?", ["red", "blue"])
    assert chat.get("/approvals")["approvals"] == []
    assert error_of(chat.decide(call_id, "approve")) == (404, "not_found")
    ok(chat.post(f"/questions/{call_id}", answer="blue"))

    events = settled(chat)
    assert (scripts.told("question"), replies(events)) == (["blue"], ["Blue it is."])
    assert field(events, "turn.resumed", "reason") == ["question"]
    assert error_of(chat.post(f"/questions/{call_id}", answer="red")) == (409, "already_resolved")


def test_follow_ups_answer_the_open_questions_in_order(agent, scripts):
    both = calls(COLOUR, call("ask", question="Which size?"))
    chat = scripts.start(agent, "two questions", both, say("Ordered."))
    parked(chat, "question")
    parked(chat.send("red"), "question")
    events = settled(chat.send("large"))

    assert scripts.told("two questions") == ["red", "large"]
    assert len(data(events, "message.received")) == 1


def test_a_follow_up_is_still_the_answer_after_a_later_call_was_approved(agent, scripts):
    chat = scripts.start(agent, "mixed", calls(COLOUR, refund("mixed")), say("Done."))
    [call_id] = field(settled(chat), "approval.requested", "callId")
    assert error_of(chat.post(f"/questions/{call_id}", answer="yes")) == (404, "not_found")
    ok(chat.decide(call_id, "approve"))
    events = settled(chat.send("red"))

    assert statuses(events) == ["completed", "completed"]
    assert field(events, "turn.resumed", "reason") == ["question"]


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_a_question_can_be_dropped(agent, scripts, how):
    chat = scripts.start(agent, f"question, then {how}", COLOUR, say("Fine."))
    [call_id] = parked(chat, "question")
    if how == "stop":
        ok(chat.post("/stop"))
    events = settled(chat.send("Never mind", whenBusy="interrupt" if how != "stop" else None))

    assert (statuses(events), replies(events)) == (["interrupted"], ["Fine."])
    assert error_of(chat.post(f"/questions/{call_id}", answer="red")) == (409, "already_resolved")


def test_a_queued_message_is_not_taken_for_the_answer(agent, scripts):
    chat = scripts.start(agent, "not the answer", COLOUR, say("Red."), say("At nine."))
    parked(chat, "question")
    events = settled(chat.send("When do you open?", whenBusy="queue").send("red"))

    assert (scripts.told("not the answer"), replies(events)) == (["red"], ["Red.", "At nine."])
