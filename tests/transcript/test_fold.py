from datetime import UTC, datetime

from agentserve.sdk import events
from agentserve.transcript.fold import Transcript

AT = datetime(2026, 1, 1, tzinfo=UTC)
REFUND = {"call_id": "call_1", "tool_name": "refund"}


def event(index, data, turn="turn_1"):
    return events.Event(index, "ses_1", turn, AT, data)


def test_each_event_returns_the_call_that_it_changed_even_if_the_log_starts_after_the_request():
    transcript = Transcript()
    asked = events.ApprovalRequested(**REFUND, input={"cents": 5}, expires_at=AT)

    [call] = transcript.add(event(7, asked))
    assert (call.requested, call.stage, transcript.pending) == (False, "needs approval", [asked])

    denied = events.ApprovalResolved(**REFUND, decision="deny", by="root", reason=None)
    assert transcript.add(event(8, denied)) == transcript.entries == [call]
    assert (call.stage, call.version, transcript.pending) == ("denied", 8, [])


def test_a_call_that_did_not_wait_ends_at_its_decision_and_runs_in_the_later_turn():
    policy, edited = events.ApprovalPolicy(wait=False), events.Action(**REFUND, input={"cents": 2})
    asked = events.ApprovalRequested(**REFUND, input={"cents": 5}, expires_at=AT, policy=policy)
    approved = events.ApprovalResolved(**REFUND, decision="approve", by="root", reason=None)
    result = events.ActionResult(**REFUND, status="completed", is_error=False, output="Paid")
    later = [events.MessageReceived(text="Approved.", after_approval=edited), result]
    log = [event(1, asked), event(2, approved)]
    log += [event(index, data, "turn_2") for index, data in enumerate(later, 3)]

    first, note, second = Transcript(log).by_turn()
    assert (first.state, note.decided) == ("approved", "Approved.")
    assert (second.action, second.state) == (edited, "completed")


def test_a_queued_message_keeps_its_place_in_the_log_and_follows_the_turn_before_it_by_turn():
    transcript = Transcript(
        [
            event(1, events.MessageReceived(text="first")),
            event(2, events.MessageReceived(text="second"), "turn_2"),
            event(3, events.MessageAppended(message_id="msg_1", delta="reply")),
        ]
    )

    assert [entry.text for entry in transcript.entries] == ["first", "second", "reply"]
    assert [entry.text for entry in transcript.by_turn()] == ["first", "reply", "second"]
