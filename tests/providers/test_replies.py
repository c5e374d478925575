import asyncio
import re
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from agentserve.providers.types import Discard, ReasoningDelta, TextDelta, UserMessage
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Usage
from agentserve.testing import call, calls, raw_call, say
from agentserve.text.sanitize import clean
from tests.providers.conversation import MODELS


def test_reasoning_and_text_stream_and_then_arrive_whole(conversation, scripted):
    usage = Usage(input_tokens=100, output_tokens=7, cache_read_tokens=60, cache_write_tokens=30)
    scripted.add(say("It is warm.", reasoning="abcd", usage=usage))
    reply = conversation.send("How warm?")
    assert conversation.parts[:3] == [ReasoningDelta("ab"), ReasoningDelta("cd"), TextDelta("It ")]
    later = conversation.parts[3:]  # Words that arrive together are merged.
    assert later in ([TextDelta("is warm.")], [TextDelta("is "), TextDelta("warm.")])
    assert (reply.text, reply.finish_reason, reply.usage) == ("It is warm.", "stop", usage)
    assert reply.model == conversation.model.id
    [request] = scripted.requests
    assert (request.instructions, request.tools) == ("Be brief.", ["weather"])


def test_parallel_calls_get_our_ids_and_their_results_go_back(conversation, scripted):
    scripted.add(calls(call("weather", city="A"), call("weather"), text="Wait."), say("Done."))
    reply = conversation.send()
    assert [each.input for each in reply.calls] == [{"city": "A"}, {}]
    assert all(re.fullmatch("call_[0-9a-f]{24}", each.call_id) for each in reply.calls)
    assert (reply.finish_reason, reply.native) == ("tool_call", None)
    conversation.messages[-1] = replace(conversation.messages[-1], text="down", is_error=True)
    conversation.go_on()
    assert [(m["role"], m["text"], m["is_error"]) for m in scripted.requests[1].messages] == [
        ("user", "Hello", False),
        ("assistant", "Wait.", False),
        ("tool", "sunny", False),
        ("tool", "down", True),
    ]


@pytest.mark.parametrize("finish", ["length", "refusal"])
def test_a_reply_that_was_stopped_says_why(conversation, scripted, finish):
    scripted.add(say("Well", finish=finish))
    assert conversation.send().finish_reason == finish


def test_arguments_that_are_no_json_object_stay_text_and_do_no_harm(conversation, scripted):
    deep = '{"a":' * 300 + "1" + "}" * 300
    broken = ['{"city": ', '{"n": NaN}', '{"n": 1e999}', "[1]", "null", "[" * 5000, deep]
    steps = [raw_call("weather", arguments) for arguments in [*broken, ""]]
    scripted.add(calls(*steps, reasoning="Hm."), say("Sorry."))
    assert [each.input for each in conversation.send().calls] == [*broken, {}]
    assert conversation.go_on().text == "Sorry."


@pytest.mark.parametrize(
    ("chunks", "text"),
    [
        (["a\ud83d", "\ude00b"], "a😀b"),
        (["a\x00", "\ud800", "b\udc00", "\ud83d"], "a��b��"),
        (["a\u2028b\u2029c\x85d", "\\u0000 😀\r\n"], "a\u2028b\u2029c\x85d\\u0000 😀\r\n"),
    ],
    ids=["split pair", "unstorable", "separators"],
)
def test_text_is_storable_and_otherwise_unchanged(conversation, scripted, chunks, text):
    scripted.add(say("", chunks=chunks, reasoning="Hm."), say("Again."))
    assert conversation.send().text == text
    assert "".join(p.text for p in conversation.parts if isinstance(p, TextDelta)) == text
    conversation.send()
    assert scripted.requests[1].messages[1]["text"] == text


def test_unstorable_reasoning_arguments_and_prompts_do_no_harm(conversation, scripted):
    conversation.instructions = "Be \ud800 brief."
    step = calls(call("weather", **{"k\x00": "\ud800"}), reasoning="a\x00\ud800")
    scripted.add(step, say("Done."))
    reply = conversation.send()
    assert reply.calls[0].input == {"k�": "�"}
    assert clean(reply.native) == reply.native
    assert conversation.go_on().text == "Done."


def test_one_connection_serves_many_requests(conversation, scripted):
    scripted.add(say("a"), call("weather"), say("b"))
    for _ in range(3):
        conversation.send()
    assert len({request.client_port for request in scripted.requests}) == 1


def test_connections_are_not_capped(talk, scripted):
    everyone = threading.Barrier(120, timeout=30)
    scripted.respond = lambda request: say(str(everyone.wait()))
    conversation = talk("chat:m")

    async def together():
        return await asyncio.gather(*(conversation.complete() for _ in range(120)))

    assert len({reply.text for reply in conversation.runner.run(together())}) == 120


def test_cancelling_closes_the_stream(conversation, scripted):
    scripted.add(say("Never ends", hold=threading.Event()))
    conversation.messages.append(UserMessage("Hello"))

    async def cancel():
        task = asyncio.create_task(conversation.complete())
        await asyncio.to_thread(scripted.wait_for_requests, 1)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        return await asyncio.to_thread(scripted.requests[0].abandoned.wait, 30)

    assert conversation.runner.run(cancel())


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("openai:gpt-5", (600 * 1.25 + 400 * 0.125 + 100 * 10) / 1e6),
        ("anthropic:claude-sonnet-4-5", (600 * 3 + 400 * 0.3 + 100 * 15) / 1e6),
        ("openai:unheard-of", None),
        ("chat:gpt-oss-20b", None),
    ],
)
def test_a_reply_is_priced_when_the_price_is_known(talk, scripted, model, cost):
    usage = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 100}
    scripted.add(say("Hi", usage=usage), say("Hi", usage={}))
    assert talk(model).send().cost_usd == pytest.approx(cost)
    assert talk(model).send().cost_usd is None


def test_params_add_and_remove_fields_but_cannot_replace_ours(talk, scripted):
    scripted.add(say("Hi"))
    talk(Model("chat:m", params={"temperature": 0, "stream_options": None})).send()
    assert scripted.requests[0].body["temperature"] == 0
    assert "stream_options" not in scripted.requests[0].body
    assert "'messages'" in str(talk(Model("chat:m", params={"messages": []})).error())


def test_each_provider_gets_its_own_key_and_a_chat_server_may_need_none(talk, scripted):
    scripted.add(say("a"), say("b"), say("c"))
    keys = {"OPENAI_API_KEY": "for-openai\n", "ANTHROPIC_API_KEY": "for-anthropic"}
    talk(MODELS["responses"], keys).send()
    talk(Model(MODELS["anthropic"], base_url=f"{scripted.url}/v1/"), keys).send()
    talk("chat:m", {"OPENAI_API_KEY": ""}).send()
    assert [
        (request.headers.get("authorization"), request.headers.get("x-api-key"))
        for request in scripted.requests
    ] == [("Bearer for-openai", None), (None, "for-anthropic"), (None, None)]


@pytest.fixture
def scripted_local(scripted, monkeypatch):
    async def endpoint(model, notify):
        notify("Starting.")
        return f"{scripted.url}/v1", "local-key"

    monkeypatch.setattr("agentserve.providers.local.endpoint", endpoint)


@pytest.mark.usefixtures("scripted_local")
def test_a_local_model_gets_the_output_schema_only_once_it_calls_no_tool(talk, scripted):
    scripted.add(call("weather"), say("Warm."), say("{}"))
    conversation = talk("local:")
    conversation.output_schema = {"type": "object", "properties": {}}
    conversation.send()
    reply = conversation.go_on()
    assert (reply.text, reply.usage.output_tokens) == ("{}", 10)
    assert conversation.parts[-2:] == [Discard(), TextDelta("{}")]
    assert ["response_format" in each.body for each in scripted.requests] == [False, False, True]


@pytest.mark.usefixtures("scripted_local")
def test_a_local_model_is_free_reports_progress_and_has_defaults(talk, scripted):
    scripted.add(say("Hi"))
    conversation = talk(Model("local:", params={"temperature": 1}))
    assert conversation.send().cost_usd == 0
    assert conversation.notices == ["Starting."]
    [request] = scripted.requests
    assert (request.body["temperature"], request.body["max_tokens"]) == (1, 4096)
    assert request.headers["authorization"] == "Bearer local-key"


def test_slow_libraries_are_imported_only_when_needed():
    code = (
        "import sys, agentserve.providers.types, agentserve.testing\n"
        "assert 'httpx' not in sys.modules\n"
        "import agentserve.providers.client\n"
        "assert not {'genai_prices', 'django'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
