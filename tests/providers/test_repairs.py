import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from agentserve.providers.failures import MalformedReply
from agentserve.providers.request_memo import MemoizedMessages, RequestMemo, encoded
from agentserve.providers.types import AssistantMessage, Quirks, Request, ToolResult, UserMessage
from agentserve.providers.wire import anthropic, chat_completions, responses
from agentserve.providers.wire.anthropic_body import AnthropicConversation
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action
from agentserve.testing import call, calls, check_request, fail, raw_call, say
from agentserve.testing.requests import ModelRequest
from agentserve.testing.streams import frames
from tests.providers.conversation import MODELS, WEATHER, stored

EXCHANGES = {
    "chat": chat_completions.ChatExchange,
    "responses": responses.ResponsesExchange,
    "anthropic": anthropic.AnthropicExchange,
}
BODIES = {
    "chat": chat_completions.body,
    "responses": responses.body,
    "anthropic": lambda model, request: AnthropicConversation.of(model, request).body(),
}


def thoughts(request):
    blocks = [block for message in request.body["messages"] for block in message["content"]]
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


def test_reasoning_goes_back_to_the_provider_that_wrote_it(conversation, scripted):
    scripted.add(calls(call("weather"), reasoning="Ponder"), say("Done."))
    conversation.send()
    conversation.go_on()
    assert "Ponder" in json.dumps(scripted.requests[1].body)


def test_reasoning_is_kept_from_another_server(conversation, scripted):
    scripted.add(calls(call("weather"), reasoning="Ponder"), say("Done."))
    conversation.send()
    conversation.model = Model(conversation.model.id, base_url=f"{scripted.url}/v1")
    conversation.go_on()
    assert "Ponder" not in json.dumps(scripted.requests[1].body)


def test_reasoning_that_is_refused_anyway_is_left_out(conversation, scripted):
    scripted.add(say("a", reasoning="Ponder"), fail(400, "Invalid signature"), say("b"))
    conversation.send()
    assert conversation.send().text == "b"
    assert "Ponder" not in json.dumps(scripted.requests[2].body)
    assert "without earlier reasoning" in conversation.notices[0]


def test_blank_and_repeated_ids_get_stable_replacements(conversation, scripted):
    step = calls(*[raw_call("weather", "{}", id=id) for id in ("a", "a", "")], reasoning="Hm.")
    scripted.add(step, step, say("Done."))
    first, second = conversation.send(), conversation.go_on()
    conversation.go_on()
    assert len({each.call_id for each in [*first.calls, *second.calls]}) == 6
    earlier, later = (request.messages for request in scripted.requests[1:])
    assert later[: len(earlier)] == earlier
    assert earlier[1]["calls"][0]["id"] == "a"


@pytest.mark.parametrize(
    ("name", "value"),
    [("instructions", "Be long."), ("tools", []), ("tools", [replace(WEATHER, description="New")])],
)
def test_a_change_drops_earlier_thinking_and_says_so_once(talk, scripted, name, value):
    conversation = talk(MODELS["anthropic"])
    scripted.add(say("a", reasoning="Old"), say("b"), say("c", reasoning="New"), say("d"))
    conversation.send()
    setattr(conversation, name, value)
    conversation.send()
    assert "thinking is left out" in conversation.notices[0]
    for _ in range(2):
        conversation.send()
        assert conversation.notices == []
    assert [thoughts(request) for request in scripted.requests] == [[], [], [], ["New"]]


def test_thinking_survives_reordered_tools_another_model_and_having_no_text(talk, scripted):
    conversation = talk(MODELS["anthropic"])
    conversation.tools = [WEATHER, replace(WEATHER, name="other")]
    scripted.add(calls(call("weather", z=1, a=2), reasoning=""), say("a", reasoning="Two"))
    scripted.add(say("b", reasoning="Foreign"), say("c"))
    conversation.send()
    conversation.go_on()
    conversation.tools.reverse()
    for wire in ("responses", "anthropic"):
        conversation.model = Model(MODELS[wire])
        conversation.send()
    assert thoughts(scripted.requests[3]) == ["", "Two"]


def test_cache_marks_end_the_prompt_and_the_last_two_inputs(talk, scripted):
    conversation = talk(MODELS["anthropic"])
    for text in "abc":
        scripted.add(say("Hi"))
        conversation.send(text)
    body = scripted.requests[2].body
    blocks = body["system"] + [block for m in body["messages"] for block in m["content"]]
    assert [b["text"] for b in blocks if "cache_control" in b] == ["Be brief.", "b", "c"]


texts = st.sampled_from(["", " \n", "\u2003", "Hi"])
names = st.sampled_from(["weather", "", "multi_tool_use.parallel", "é" * 70])
arguments = st.sampled_from(["{}", '{"b": 1, "a": 2}', "", "{", '{"n": NaN}'])
raw_calls = st.builds(raw_call, names, arguments, id=st.sampled_from([None, "", "a", "a.b:0"]))
steps = st.builds(
    lambda each, text, reasoning: calls(*each, text=text, reasoning=reasoning),
    st.lists(raw_calls, max_size=3),
    texts,
    st.sampled_from([None, "", "Hm.", "\x00"]),
)
rounds = st.tuples(
    st.sampled_from(["anthropic", *MODELS]),
    st.sampled_from(["Be brief.", "Be brief.", " "]),
    st.sampled_from([[WEATHER], [WEATHER], []]),
    st.lists(texts, max_size=2),
    steps,
    st.tuples(texts, st.booleans()),
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(rounds, min_size=3, max_size=8))
def test_any_session_is_accepted_whatever_the_models_say_and_however_they_change(rounds):
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    history = []
    for wire, instructions, tools, said, step, result in rounds:
        history += map(UserMessage, said)
        model = Model(MODELS[wire], params=thinking)
        exchange = EXCHANGES[wire](model, Request(instructions, history, tools), lambda part: None)
        check_request(wire, exchange.body)
        for frame in filter(None, frames(ModelRequest(wire, exchange.body), step)):
            exchange.read(frame.decode().partition("data: ")[2].rstrip("\n"))
        reply = exchange.reply()
        history += [stored(reply), *(ToolResult(each.call_id, *result) for each in reply.calls)]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(rounds, st.integers(0, 9)), min_size=4, max_size=10), st.booleans())
def test_a_memo_changes_no_byte_of_a_request(rounds, strict_roles):
    history, memo, quirks = [], RequestMemo(), Quirks(strict_roles=strict_roles)
    form = rounds[0][0][:3]
    for (*new_form, said, step, result), chance in rounds:
        wire, instructions, tools = form = new_form if chance == 0 else form
        history += map(UserMessage, said)
        if chance == 1:
            history.insert(0, UserMessage("An earlier message changed."))
        model = Model(MODELS[wire], params={"thinking": {"type": "enabled", "budget_tokens": 1024}})
        plain = Request(instructions, history, tools * 5, quirks=quirks)
        request = replace(plain, messages=MemoizedMessages(history, 0, memo))
        afresh = EXCHANGES[wire](model, plain, lambda part: None)
        for _ in range(2):  # A retry sends the same again.
            exchange = EXCHANGES[wire](model, request, lambda part: None)
            assert encoded(exchange.body, request) == to_json(afresh.body)
            assert exchange.notice == afresh.notice
        for frame in filter(None, frames(ModelRequest(wire, exchange.body), step)):
            exchange.read(frame.decode().partition("data: ")[2].rstrip("\n"))
        with suppress(MalformedReply):
            reply = exchange.reply()
            history += [stored(reply), *(ToolResult(c.call_id, *result) for c in reply.calls)]


@pytest.mark.parametrize(
    ("wire", "name"), [("chat", "messages"), ("responses", "input"), ("anthropic", "messages")]
)
def test_a_memo_renders_a_message_only_once(wire, name):
    history, memo, firsts = [UserMessage("a")], RequestMemo(), []
    for _ in range(2):
        history += [AssistantMessage("b"), UserMessage("c")] * 2
        request = Request("", MemoizedMessages(history, 0, memo))
        firsts.append(BODIES[wire](Model(MODELS[wire]), request)[name][0])
    assert firsts[0] is firsts[1]


@pytest.mark.parametrize("wire", MODELS)
def test_a_history_that_starts_with_a_call_under_an_odd_id_is_accepted(wire):
    action = Action(call_id="direct call #1", tool_name="weather", input={})
    history = [AssistantMessage("", [action]), ToolResult(action.call_id, "")]
    body = BODIES[wire](Model(MODELS[wire]), Request("", history))
    check_request(wire, body)
    request = ModelRequest(wire, body)
    assert [m["text"] for m in request.messages] == ["Continue.", "", "(no output)"]
    assert request.tools == []
