"""Servers that want a request in a form of their own, or answer in one."""

import json
import random
import re
from itertools import count, pairwise

import pytest
from pydantic import BaseModel, create_model

from agentserve.providers.types import Discard, ReasoningDelta, TextDelta, ToolSpec, UserMessage
from agentserve.sdk.agent import Model
from agentserve.testing import call, calls, fail, say
from tests.providers.conversation import MODELS
from tests.providers.test_streamed_calls import split

NUMBERS = count()
SCHEMA = create_model("Answer", cents=(int, ...)).model_json_schema()


@pytest.fixture
def host(talk, scripted):
    """Talk to a server that refuses what `rule` objects to. Quirks are learnt for each model."""

    def start(rule, provider="chat", status=400):
        scripted.respond = lambda r: fail(status, why) if (why := rule(r.body)) else say("Done.")
        conversation = talk(f"{provider}:{next(NUMBERS)}")
        conversation.env["AGENTSERVE_MODEL_RETRIES"] = "0"
        return conversation

    return start


def after_another_models_calls(conversation, scripted):
    own, conversation.model = conversation.model, Model(MODELS["anthropic"])
    scripted.add(calls(call("weather"), call("weather"), reasoning="Hm."))
    conversation.send()
    conversation.model = own


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def mistral(body):
    if "stream_options" in body:
        return "extra_forbidden: body.stream_options"
    for id in (each["id"] for reply in replies(body) for each in reply.get("tool_calls", ())):
        if not re.fullmatch("[A-Za-z0-9]{9}", id):
            return f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
    roles = list(pairwise(message["role"] for message in body["messages"]))
    if ("tool", "user") in roles:
        return "Unexpected role 'user' after role 'tool'"
    return ("user", "user") in roles and "conversation roles must alternate user and assistant"


@pytest.mark.parametrize("status", [400, 500])
def test_short_ids_and_a_strict_order_of_roles_are_learnt_once(host, scripted, status):
    conversation = host(mistral, status=status)
    after_another_models_calls(conversation, scripted)
    conversation.messages.append(UserMessage("Stop."))
    assert conversation.send("Go on").text == "Done."
    taken = scripted.requests[-1].messages
    assert taken[-1]["text"] == "Stop.\n\nGo on"
    scripted.requests.clear()
    conversation.send()
    [request] = scripted.requests
    assert request.messages[: len(taken)] == taken


def deepseek(body):
    if any("reasoning_content" not in reply for reply in replies(body)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."


def moonshot(body):
    if not all(reply.get("reasoning_content") for reply in replies(body)):
        return "thinking is enabled but reasoning_content is missing in assistant tool call message"


def gemini(body):
    for reply in replies(body):
        if not reply["tool_calls"][0].get("extra_content", {}).get("google"):
            return "Function call is missing a thought_signature in functionCall parts."


@pytest.mark.parametrize("rule", [deepseek, moonshot, gemini])
def test_a_model_takes_over_between_a_call_and_its_result(host, scripted, rule):
    conversation = host(rule)
    after_another_models_calls(conversation, scripted)
    assert conversation.go_on().text == "Done."


def test_empty_reasoning_goes_back_as_it_came(talk, verbatim):
    for _ in range(2):
        verbatim.add_deltas({"reasoning_content": "", "content": "Hi"})
    conversation = talk("chat:m", verbatim.env)
    conversation.send()
    conversation.send()
    assert replies(verbatim.bodies[1])[0]["reasoning_content"] == ""


def test_a_refusal_that_no_form_cures_ends(host, scripted):
    conversation = host(lambda body: "response_format is wrong, and roles must alternate")
    conversation.output_schema, conversation.tools = SCHEMA, []
    assert conversation.error().code == "model_error"
    assert len(scripted.requests) == 3  # The schema, JSON mode, and the prompt alone.


@pytest.mark.parametrize(
    ("provider", "field", "message"),
    [
        ("chat", "response_format", "This response_format type is unavailable now"),
        ("chat", "response_format", "json mode cannot be combined with tool/function calling"),
        ("chat", "response_format", "Function calling with a response mime type is unsupported"),
        ("openai", "text", "This model does not support response format `json_schema`."),
        ("anthropic", "output_config", "The compiled grammar is too large."),
    ],
)
def test_a_refused_output_schema_is_asked_for_in_words(host, scripted, provider, field, message):
    conversation = host(lambda body: field in body and message, provider)
    conversation.output_schema = SCHEMA
    if provider == "chat":  # With tools it would not be sent the schema in the first place.
        conversation.tools = []
    assert conversation.send().text == "Done."
    assert json.dumps(SCHEMA) in scripted.requests[-1].instructions
    assert scripted.requests[-1].tools == [tool.name for tool in conversation.tools]


def test_without_tools_json_mode_stands_in_for_a_refused_schema(host, scripted):
    conversation = host(lambda body: "json_schema" in body["response_format"] and "No json_schema")
    conversation.output_schema, conversation.tools = SCHEMA, []
    conversation.send()
    assert scripted.requests[-1].body["response_format"] == {"type": "json_object"}
    assert json.dumps(SCHEMA) in scripted.requests[-1].instructions


@pytest.mark.parametrize("unions", [16, 17])
def test_anthropic_is_given_a_schema_of_at_most_sixteen_unions(host, scripted, unions):
    fields = {f"field{number}": (int | None, None) for number in range(unions)}
    conversation = host(lambda body: None, "anthropic")
    conversation.output_schema = create_model("Wide", **fields).model_json_schema()
    conversation.send()
    [request] = scripted.requests
    assert ("output_config" in request.body) == (unions == 16) != ("field0" in request.instructions)


@pytest.mark.parametrize(
    ("most", "message", "sent"),
    [
        (128_000, "", [64_000]),
        (8192, "max_tokens: 64000 > 8192, which is the maximum allowed", [64_000, 8192]),
        (
            30_000,
            "maximum context length is 32768. You asked for 64000 output tokens",
            [64_000, 16_000],
        ),
    ],
)
def test_anthropic_gets_room_to_think_unless_the_server_has_less(
    host, scripted, most, message, sent
):
    host(lambda body: body["max_tokens"] > most and message, "anthropic").send()
    assert [request.body["max_tokens"] for request in scripted.requests] == sent


def test_a_call_that_the_server_could_not_read_is_asked_for_again(talk, verbatim):
    error = {"message": "Failed to call a function.", "code": "tool_use_failed"}
    malformed = "function_call_filter: MALFORMED_FUNCTION_CALL"
    verbatim.add(json.dumps({"error": error}).encode(), 400, "application/json")
    verbatim.add_events({"choices": [{"finish_reason": malformed}]})
    verbatim.add_events({"choices": [{"finish_reason": "tool_calls"}]})
    verbatim.add_deltas({"content": "Done."})
    conversation = talk("chat:m", verbatim.env)
    assert conversation.send().text == "Done."
    assert "Failed to call a function." in verbatim.bodies[1]["messages"][-1]["content"]
    assert [len(body["messages"]) for body in verbatim.bodies] == [2, 3, 3, 3]
    for _ in range(4):
        verbatim.add_events({"error": error})
    assert (conversation.error().code, verbatim.answers) == ("model_error", [])


def shown(conversation, kind):
    parts = conversation.parts
    start = max((place for place, part in enumerate(parts) if part == Discard()), default=0)
    return "".join(part.text for part in parts[start:] if isinstance(part, kind))


def test_content_may_be_a_list_of_parts(talk, verbatim):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    verbatim.add_deltas({"content": [thinking, {"type": "text", "text": "It "}]}, {"content": "is"})
    conversation = talk("chat:m", verbatim.env)
    reply = conversation.send()
    assert (reply.text, shown(conversation, ReasoningDelta), reply.native) == ("It is", "Hm.", None)


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("\n<think>Is 1 < 2?</think>\n\nYes, 1 < 2.", "Is 1 < 2?", "Yes, 1 < 2."),
        ("Hm.\n</think>\n\nYes.", "Hm.\n", "Yes."),
        ("Write <think>a\n</think>\n there.", "", None),
        ("Like so:\n```\n</think>\n```", "", None),
        ("<think> is a tag.", "", None),
        (" <thin", "", None),
    ],
)
def test_think_tags_hold_reasoning_unless_quoted(conversation, scripted, written, reasoning, text):
    for seed in range(5):
        scripted.add(say("", chunks=split(random.Random(seed), written)))
        assert conversation.send().text == shown(conversation, TextDelta) == (text or written)
        assert shown(conversation, ReasoningDelta) == reasoning


class Line(BaseModel):
    tags: list[str]


class Order(BaseModel):
    lines: list[Line] | None
    either: list[str] | str
    note: str


def test_a_list_sent_as_a_string_is_read_where_no_string_fits(conversation, scripted):
    conversation.tools = [ToolSpec("order", "", Order.model_json_schema())]
    unchanged = {"either": '["a"]', "note": "[1]", "unknown": "[1]"}
    unread = [{"lines": text} for text in ("a, b", "[1,", "[NaN]", '{"tags": []}')]
    nested = call("order", lines=json.dumps([{"tags": '["[a]"]'}]), **unchanged)
    scripted.add(calls(nested, *(call("order", **input) for input in unread)))
    read = [each.input for each in conversation.send().calls]
    assert read == [{"lines": [{"tags": ["[a]"]}], **unchanged}, *unread]


@pytest.mark.parametrize(
    ("total", "cached", "counts"), [(410, 0, (100, 310)), (110, 0, (100, 10)), (160, 50, (150, 10))]
)
def test_tokens_that_only_the_total_shows_are_counted(talk, verbatim, total, cached, counts):
    def usage(prompt, reply):
        details = {f"{prompt}_details": {"cached_tokens": cached}}
        return {"usage": {prompt: 100, reply: 10, "total_tokens": total, **details}}

    end = {"choices": [{"finish_reason": "stop"}]}
    verbatim.add_events(end, usage("prompt_tokens", "completion_tokens"))
    response = usage("input_tokens", "output_tokens")
    verbatim.add_events({"type": "response.completed", "response": response})
    for wire in ("chat", "responses"):
        spent = talk(MODELS[wire], verbatim.env).send().usage
        assert (spent.input_tokens, spent.output_tokens) == counts
