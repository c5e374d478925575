"""A reply that did not finish is no answer, and none of its calls is handed on."""

import json

import pytest

from agentserve.providers.types import Discard, Notice, TextDelta
from agentserve.sdk.agent import Model
from agentserve.testing import calls, fail, raw_call, say
from tests.providers.conversation import MODELS

NO_RETRIES = {"AGENTSERVE_MODEL_RETRIES": "0"}
EMPTY_CALL = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "weather"}}]}


def chunk(delta, reason=None):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


def ended_with(wire, reason):
    if wire == "chat":
        return [chunk({"content": "Half"}, reason)]
    block = {"type": "text", "text": "Half"}
    return [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_delta", "delta": {"stop_reason": reason}},
        {"type": "message_stop"},
    ]


@pytest.mark.parametrize(("finish", "code"), [("length", "output_limit"), ("refusal", "refused")])
def test_an_unfinished_reply_keeps_its_text_and_loses_its_calls(
    conversation, scripted, finish, code
):
    step = calls(raw_call("weather", ""), text="Half", reasoning="Hm.", finish=finish)
    scripted.add(step, say("Rest"))
    reply = conversation.send()
    assert (reply.text, reply.calls, reply.failure.code) == ("Half", [], code)
    assert conversation.send("Go on").failure is None
    assert [m["text"] for m in scripted.requests[1].messages] == ["Hello", "Half", "Go on"]


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_only_a_known_finish_reason_is_a_success(talk, verbatim, wire):
    meanings = {
        None: ["stop", "STOP", "eos", "eos_token", "end_turn", "stop_sequence", "COMPLETE"],
        "output_limit": ["length", "MAX_TOKENS", "model_length", "model_context_window_exceeded"],
        "refused": ["refusal", "content_filter: OTHER", "SAFETY", "guardrail_intervened"],
        "model_error": ["pause_turn", "cancelled", "yet_to_be_invented", 7],
    }
    for code, reasons in meanings.items():
        for reason in reasons:
            verbatim.add_events(*ended_with(wire, reason))
            reply = talk(MODELS[wire], verbatim.env).send()
            assert (reply.text, reply.failure and reply.failure.code) == ("Half", code), reason
            assert code != "model_error" or str(reason) in str(reply.failure)


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
def test_a_reply_that_the_server_gave_up_on_is_an_outage(talk, verbatim, reason):
    verbatim.add_events(*ended_with("chat", reason))
    assert talk("chat:m", verbatim.env | NO_RETRIES).error().code == "model_unavailable"


def test_a_later_stop_does_not_make_a_reply_whole(talk, verbatim):
    verbatim.add_events(chunk(EMPTY_CALL, "length"), chunk({}, "tool_calls"))
    reply = talk("chat:m", verbatim.env).send()
    assert (reply.finish_reason, reply.calls) == ("length", [])


def test_without_a_finish_reason_only_a_reply_that_looks_whole_is_taken(talk, verbatim):
    for delta in [{}, EMPTY_CALL, {"content": "Hi"}]:
        verbatim.add(f"data: {json.dumps(chunk(delta))}\n\ndata: [DONE]\n\n".encode())
    conversation = talk("chat:m", verbatim.env | NO_RETRIES)
    assert [conversation.error().code for _ in range(2)] == ["model_unavailable"] * 2
    assert conversation.send().text == "Hi"


CALL = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": ""}
REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}


@pytest.mark.parametrize(
    ("kind", "response", "code"),
    [
        ("incomplete", {"output": [CALL]}, "output_limit"),
        ("incomplete", {"output": [CALL], "incomplete_details": {"reason": "new"}}, "model_error"),
        ("completed", {"output": [CALL | {"status": "incomplete"}]}, "output_limit"),
        ("completed", {"output": [CALL], "status": "cancelled"}, "model_error"),
        ("completed", {"output": [REFUSAL, CALL]}, "refused"),
    ],
)
def test_each_way_that_a_response_is_unfinished_is_seen(talk, verbatim, kind, response, code):
    verbatim.add_events({"type": f"response.{kind}", "response": response})
    reply = talk(MODELS["responses"], verbatim.env).send()
    assert (reply.failure.code, reply.calls) == (code, [])


def test_a_fallback_answers_after_a_refusal_and_both_are_paid_for(talk, scripted):
    model = MODELS["anthropic"]
    scripted.add(say("Alone"), say("No", finish="refusal"), say("Yes"))
    alone = talk(model).send()
    conversation = talk(Model(model, fallback=[model]))
    reply = conversation.send()
    assert (reply.text, reply.failure, reply.usage) == ("Yes", None, alone.usage + alone.usage)
    assert reply.cost_usd == pytest.approx(2 * alone.cost_usd) and reply.context_tokens == 15
    assert [type(part) for part in conversation.parts] == [TextDelta, Discard, Notice, TextDelta]


@pytest.mark.parametrize("last", [say("No", finish="refusal"), fail(404)])
def test_a_refusal_stands_when_no_fallback_answers(talk, scripted, last):
    scripted.add(say("No", finish="refusal"), last)
    conversation = talk(Model("chat:a", fallback=["chat:b"]))
    reply = conversation.send()
    assert (reply.text, reply.failure.code) == ("No", "refused")
    assert conversation.parts[-1] == TextDelta("No")


def test_a_reply_at_its_output_limit_is_not_bought_again_from_a_fallback(talk, scripted):
    scripted.add(say("Half", finish="length"))
    assert talk(Model("chat:a", fallback=["chat:b"])).send().failure.code == "output_limit"


def test_a_prompt_that_a_filter_stops_is_a_refusal(talk, scripted):
    scripted.add(fail(400, code="content_filter"), fail(403, "Your input was flagged."))
    assert talk(Model("chat:a", fallback=["chat:b"])).error().code == "refused"
