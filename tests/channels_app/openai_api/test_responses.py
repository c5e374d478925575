"""The Responses API, with the real `openai` package."""

import json
import threading

import openai
import pytest
from pydantic import BaseModel

from agentserve.testing import call, calls, fail, fail_midway, say
from tests.servers import ok


def create(client, input="Hello", after=None, **fields):
    if after:
        fields["previous_response_id"] = after.id
    return client.responses.create(model="desk", input=input, **fields)


def decisions(response, approve=True):
    return [
        {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": approve}
        for item in response.output
        if item.type == "mcp_approval_request"
    ]


def test_a_streamed_response_has_its_calls_and_is_retrieved_the_same(client, model):
    model.add(
        calls(call("lookup", order="7"), text="Wait. "), fail_midway("Half"), say("Found it.")
    )
    with client.responses.stream(model="desk", input="Where?") as stream:
        numbers = [event.sequence_number for event in stream]
        response = stream.get_final_response()
    assert numbers == list(range(len(numbers))) and response.output_text == "Wait. Found it."
    _, made, withdrawn, _ = response.output
    assert (made.type, made.name, made.arguments) == ("mcp_call", "lookup", '{"order": "7"}')
    assert "shelf-of-7" in made.output and withdrawn.status == "incomplete"
    again = client.responses.retrieve(response.id)
    assert [item.id for item in again.output] == [item.id for item in response.output]
    assert (again.output_text, again.usage) == (response.output_text, response.usage)


def test_previous_response_id_goes_on_and_an_older_one_forks(client, model):
    model.add(call("lookup", order="7"), say("Found."), say("Red."), say("Big."), say("Yes."))
    first = create(client, "Where?")
    second = create(client, "Colour?", first)
    create(client, "Size?", first)
    create(client, "Sure?", second)
    forked, went_on = (str(request.messages) for request in model.requests[-2:])
    assert "shelf-of-7" in forked and "Colour" not in forked
    assert "Red." in went_on and "Size" not in went_on and second.previous_response_id == first.id


def test_a_resent_follow_up_repeats_no_write(desk, client, model, order):
    model.add(say("Hello."), call("ship", order=order), say("Sent."))
    first = create(client)
    assert create(client, "Ship", first).id == create(client, "Ship", first).id
    assert len(desk.ledger(order)) == 1


def test_approvals_are_asked_decided_once_and_reported_as_calls(desk, client, model, order):
    model.add(calls(call("refund", order=order), call("refund", order="other")))
    asked = create(client, "Refund both")
    assert json.loads(asked.output[0].arguments) == {"order": order} and not desk.ledger(order)
    model.add(say("One is refunded."))
    verdicts = [decisions(asked)[0], decisions(asked, approve=False)[1]]
    done = create(client, verdicts, asked)
    made = {item.approval_request_id: item for item in done.output if item.type == "mcp_call"}
    approved, denied = (made[item.id] for item in asked.output)
    assert order in approved.output and order in approved.arguments and denied.error
    assert done.output_text == "One is refunded." and create(client, verdicts, asked).id == done.id
    assert (
        len(desk.ledger(order)) == 1 and client.responses.retrieve(asked.id).output == asked.output
    )
    with pytest.raises(openai.ConflictError, match="was denied"):
        create(client, decisions(asked), asked)
    model.add(say("Welcome."))
    create(client, "Thanks", done)
    assert "One is refunded." in str(model.requests[-1].messages)


def test_a_caller_who_cannot_approve_reads_on_once_someone_has(desk, connect, model, order):
    client = connect("chat")
    model.add(call("refund", order=order))
    raw = client.responses.with_raw_response.create(model="desk", input="Refund")
    asked = raw.parse()
    with pytest.raises(openai.PermissionDeniedError):
        create(client, decisions(asked), asked)
    assert create(client, [], asked).output == asked.output
    model.add(say("Refunded."))
    path = f"/session/{raw.headers['X-Session-Id']}/approvals/{asked.output[0].id[5:]}"
    ok(desk.agent("desk").post(path, json={"decision": "approve"}))
    assert create(client, [], asked).output_text == "Refunded."


def test_an_approval_that_does_not_hold_the_turn_is_answered_later(desk, client, model, order):
    model.add(call("credit", order=order), say("I have asked."), say("Credited."))
    asked = create(client, "Credit")
    assert asked.output_text == "I have asked." and not desk.ledger(order)
    assert create(client, decisions(asked), asked).output_text == "Credited."
    assert len(desk.ledger(order)) == 1


def test_an_end_user_confirms_their_own_call_and_sees_no_others_input(connect, model, order):
    client = connect(headers={"X-Agent-User": order})
    model.add(call("lookup", order="withheld"), call("cancel", order=order), say("Cancelled."))
    asked = create(client, "Cancel")
    assert order in asked.output[-1].arguments and "withheld" not in asked.to_json()
    assert create(client, decisions(asked), asked).output_text == "Cancelled."
    stranger = connect(headers={"X-Agent-User": "stranger"})
    for reach in (stranger.responses.retrieve, stranger.responses.cancel):
        with pytest.raises(openai.NotFoundError):
            reach(asked.id)
    with pytest.raises(openai.NotFoundError):
        create(stranger, "And?", asked)


def test_a_stream_is_resumed_with_no_lost_or_doubled_text(client, model):
    hold = threading.Event()
    model.add(say("One two three", hold=hold))
    with create(client, stream=True, background=True) as stream:
        response_id = next(stream).response.id
        last = next(event for event in stream if event.type == "response.output_text.delta")
    so_far = client.responses.retrieve(response_id)
    assert (so_far.status, so_far.output_text) == ("in_progress", "One ")
    rest = client.responses.retrieve(response_id, stream=True, starting_after=last.sequence_number)
    hold.set()
    deltas = [event.delta for event in rest if event.type == "response.output_text.delta"]
    assert last.delta + "".join(deltas) == "One two three"


def test_a_background_response_is_cancelled(client, model):
    hold = threading.Event()
    model.add(say("One two", hold=hold))
    response = create(client, background=True)
    model.wait_for_requests(1)
    assert (response.status, client.responses.cancel(response.id).status) == (
        "in_progress",
        "cancelled",
    )
    hold.set()
    assert client.responses.retrieve(response.id).status == "cancelled"


def test_a_failed_turn_never_completes(client, model):
    model.add(fail(400, "No such model."), fail(400, "No such model."))
    with pytest.raises(openai.InternalServerError, match="No such model"):
        create(client)
    *_, last = create(client, stream=True)
    assert last.type == "response.failed" and "No such model" in last.response.error.message
    assert client.responses.retrieve(last.response.id).status == "failed"


def test_structured_output_is_parsed_without_the_text_before_it(client, model):
    class Order(BaseModel):
        cents: int

    model.add(calls(call("lookup", order="7"), text="Wait."), say('{"cents": 5}'))
    response = client.responses.parse(model="desk", input="Total?", text_format=Order)
    assert response.output_parsed == Order(cents=5)
    assert client.responses.retrieve(response.id).output_text == '{"cents": 5}'


def test_what_cannot_be_honoured_is_refused_by_name(client):
    decision = {"type": "mcp_approval_response", "approval_request_id": "x", "approve": True}
    for fields in ({"store": False}, {"conversation": "c"}, {"input": [decision]}):
        with pytest.raises(openai.BadRequestError) as raised:
            create(client, **fields)
        assert [raised.value.param] == list(fields)
    with pytest.raises(openai.NotFoundError):
        create(client, previous_response_id="resp_1")
