"""Every prefix behaves alike."""

import asyncio
import base64
import json
import threading

import pytest

from agentserve import Model, Price
from agentserve.hosted_providers import BY_PREFIX
from agentserve.providers.types import (
    Discard,
    ModelFile,
    ReasoningDelta,
    TextDelta,
    ToolResult,
    UserMessage,
)
from agentserve.sdk.events import Usage
from agentserve.testing import call, calls, cut, fail, fail_midway, say
from tests.documents.samples import pdf, picture
from tests.providers.contract.vendors import KEY, VENDORS

USAGE = Usage(input_tokens=1000, output_tokens=200, cache_read_tokens=600)


def streamed(conversation, kind):
    parts = conversation.parts
    start = max((n for n, part in enumerate(parts) if part == Discard()), default=0)
    return "".join(part.text for part in parts[start:] if isinstance(part, kind))


def changed(conversation, **fields):
    conversation.model = Model(conversation.model.id, **fields)


def test_every_prefix_has_a_stand_in():
    assert {vendor.prefix for vendor in VENDORS.values()} == set(BY_PREFIX)


def test_a_reply_streams_with_its_usage(host, conversation):
    host.add(say("Grüße aus Köln 🙂", usage=USAGE))
    reply = conversation.send("Say hello")

    assert reply.text == streamed(conversation, TextDelta) == "Grüße aus Köln 🙂"
    assert (reply.model, reply.finish_reason, reply.usage) == (host.vendor.model, "stop", USAGE)
    assert all(text in json.dumps(host.requests[0].body) for text in ("Be brief.", "Say hello"))


def test_a_price_comes_from_the_model_else_the_setting_else_the_list(host, conversation):
    host.add(*[say("Hi", usage=USAGE)] * 3)
    listed = conversation.send().cost_usd
    if host.vendor.prefix in ("chat", "ollama"):
        assert listed == {"chat": None, "ollama": 0}[host.vendor.prefix]
    else:
        assert 0 < listed < 0.01
    conversation.env["AGENTSERVE_MODEL_PRICES"] = f"chat:other=9/9, {host.vendor.model}=1/10"
    assert conversation.send().cost_usd == pytest.approx(0.003)
    changed(conversation, price=Price(input=10, output=100, cache_read=0))
    assert conversation.send().cost_usd == pytest.approx(0.024)


def test_calls_are_made_and_their_results_go_back(host, conversation):
    both = calls(call("weather", city="Oslo"), call("weather", city="Rome"), text="Looking.")
    host.add(both, say("Sunny"), say("Bye"))
    reply = conversation.send()
    assert (reply.text, reply.finish_reason) == ("Looking.", "tool_call")
    assert [each.input for each in reply.calls] == [{"city": "Oslo"}, {"city": "Rome"}]

    conversation.messages[-1] = ToolResult(reply.calls[1].call_id, "No such city", is_error=True)
    assert conversation.go_on().text == "Sunny"
    sent = json.dumps(host.requests[-1].body)
    assert sent.index("Rome") < sent.index("sunny") < sent.index("No such city")
    assert "error" in sent

    conversation.tools = []
    assert conversation.send().text == "Bye"
    assert conversation.notices == []


def test_reasoning_streams_apart_and_goes_back_only_to_its_provider(host, conversation, scripted):
    host.add(calls(call("weather", city="Oslo"), reasoning="Oslo is meant."), say("Sunny"))
    assert conversation.send().text == ""
    assert streamed(conversation, ReasoningDelta) == "Oslo is meant."

    conversation.go_on()
    marks = {"responses": "encrypted_content", "gemini": "c2lnbmVk", "chat": "Oslo is meant."}
    if host.vendor.prefix != "mistral":  # It signs nothing, and wants nothing back.
        assert marks.get(host.vendor.format, "signature") in json.dumps(host.requests[-1].body)

    scripted.add(say("Bye"))
    conversation.model = Model("chat:other", base_url=f"{scripted.url}/v1")
    conversation.send()
    assert "Oslo is meant." not in json.dumps(scripted.requests[0].body)


def test_a_session_can_move_here_from_another_provider(host, conversation, scripted):
    here = conversation.model
    scripted.add(calls(call("weather", city="Oslo"), reasoning="Private thoughts."))
    conversation.model = Model("anthropic:other", base_url=scripted.url)
    conversation.send()

    host.add(say("Sunny"))
    conversation.model = here
    assert conversation.send("And hurry").text == "Sunny"
    assert "Private thoughts." not in json.dumps(host.requests[0].body)


@pytest.mark.parametrize(
    "step",
    [fail(429), fail(503), fail_midway("Half a"), cut("Half a"), cut("Half a", cleanly=True)],
    ids=["429", "503", "error-in-stream", "dropped", "ended-early"],
)
def test_a_temporary_failure_is_retried_and_its_text_withdrawn(host, conversation, step):
    host.add(step, say("Whole"))
    assert conversation.send().text == streamed(conversation, TextDelta) == "Whole"
    (notice,) = conversation.notices
    assert "Retry 1 of 4" in notice


@pytest.mark.parametrize(
    ("step", "code", "attempts"),
    [
        (fail(429, "Slow down"), "model_rate_limited", 2),
        (fail(429, "Come back later", retry_after=500), "model_rate_limited", 1),
        (fail(503, "Overloaded"), "model_unavailable", 2),
        (fail(401, "Who are you"), "model_auth", 1),
        (fail(403, "Not for you"), "model_auth", 1),
        (fail(400, "No such field"), "model_error", 1),
    ],
    ids=lambda value: getattr(value, "message", ""),
)
def test_a_failure_has_one_code_and_only_our_retries(host, conversation, step, code, attempts):
    host.add(*[step] * attempts)
    conversation.env["AGENTSERVE_MODEL_RETRIES"] = "1"
    error = conversation.error()
    assert (error.code, len(host.requests)) == (code, attempts)
    assert str(error).startswith(f"{host.vendor.model}: HTTP ") and step.message in str(error)


def test_a_credential_that_the_host_quotes_is_not_repeated(host, conversation):
    credential = host.credential.removeprefix("Bearer ")
    host.add(fail(403, f"{credential} may not"))
    assert "[key] may not" in str(conversation.error())


def test_an_overflow_is_raised_before_any_fallback(host, conversation, scripted):
    host.add(fail(400, host.vendor.too_long))
    changed(conversation, fallback=[Model("chat:other", base_url=f"{scripted.url}/v1")])
    error = conversation.error()
    assert error.code == "context_overflow"
    assert error.window == (8192 if "8192" in host.vendor.too_long else None)


@pytest.mark.parametrize("step", [fail(400), say("No", finish="refusal")], ids=["400", "refusal"])
def test_a_fallback_takes_over(host, conversation, scripted, step):
    host.add(step)
    scripted.add(say("Here"))
    changed(conversation, fallback=[Model("chat:other", base_url=f"{scripted.url}/v1")])
    reply = conversation.send()
    assert (reply.model, reply.text) == ("chat:other", streamed(conversation, TextDelta))
    assert KEY not in json.dumps(scripted.requests[0].headers)


@pytest.mark.parametrize(("finish", "code"), [("length", "output_limit"), ("refusal", "refused")])
def test_an_unfinished_reply_keeps_its_text_and_runs_no_call(host, conversation, finish, code):
    host.add(calls(call("weather"), text="So far", finish=finish, usage=USAGE))
    reply = conversation.send()
    assert (reply.text, reply.calls, reply.usage) == ("So far", [], USAGE)
    assert reply.failure.code == code


@pytest.mark.parametrize("with_tools", [False, True])
def test_the_model_is_given_the_output_schema(host, conversation, with_tools):
    host.add(say('{"verdict": "yes"}'))
    fields = {"verdict": {"type": "string"}}
    conversation.output_schema = {"type": "object", "properties": fields, "required": ["verdict"]}
    conversation.tools = conversation.tools if with_tools else []
    assert conversation.send().text == '{"verdict": "yes"}'
    assert "verdict" in json.dumps(host.requests[0].body)


def test_files_reach_the_model_from_a_message_and_from_a_tool(host, conversation):
    photo, chart = _file("photo", picture("red")), _file("chart", picture("blue"))
    invoice = _file("invoice", pdf("Total: 12 euros"), text="Total: 12 euros")
    host.add(call("weather"), say("Seen"))
    conversation.messages.append(UserMessage("Look", (photo, invoice)))
    (made,) = conversation.go_on().calls
    conversation.messages[-1] = ToolResult(made.call_id, "A chart", files=(chart,))
    conversation.go_on()

    sent = _with_plain_base64(host.requests[-1].body)
    assert photo.base64 in sent and chart.base64 in sent
    assert (invoice.text if host.vendor.format == "chat" else invoice.base64) in sent
    assert conversation.notices == []


def test_a_model_that_turns_out_not_to_see_still_answers(host, conversation):
    host.add(fail(400, "This model does not support image input."), say("I cannot see it"))
    photo = _file("photo", picture("red"))
    conversation.messages.append(UserMessage("Look", (photo,)))
    assert [each.code for each in conversation.go_on().withheld] == ["no_vision"]
    assert photo.base64 not in _with_plain_base64(host.requests[-1].body)


def test_params_and_headers_reach_the_host(host, conversation):
    host.add(say("Hi"))
    limit = "max_output_tokens" if host.vendor.format == "responses" else "max_tokens"
    headers = {"X-Team": "support", "X-Gateway": "Token ${GATEWAY_KEY}"}
    changed(conversation, params={limit: 7777}, headers=headers, base_url=_url(host))
    assert "needs GATEWAY_KEY" in str(conversation.error())

    conversation.env["GATEWAY_KEY"] = "open-sesame"
    conversation.send()
    (request,) = host.requests
    assert [request.headers[name.lower()] for name in headers] == ["support", "Token open-sesame"]
    assert ": 7777" in json.dumps(request.body)


def test_a_redirect_is_not_followed(host, conversation, scripted):
    host.redirect = scripted.url
    conversation.env["AGENTSERVE_MODEL_RETRIES"] = "0"
    assert conversation.error().code == "model_error"
    assert scripted.requests == []


def test_a_stop_does_not_wait_for_a_silent_host(host, conversation):
    host.add(say("First second", hold=(held := threading.Event())))
    conversation.messages.append(UserMessage("Hello"))

    async def stop_after_the_first_word():
        task = asyncio.create_task(conversation.complete())
        while not (conversation.parts or task.done()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task], timeout=30)
        return task.cancelled()

    try:
        assert conversation.runner.run(stop_after_the_first_word())
    finally:
        held.set()


def _file(name, content, text=""):
    kind, encoded = "application/pdf" if text else "image/png", base64.b64encode(content).decode()
    return ModelFile(name, name, kind, len(content), 100, text=text, base64=encoded)


def _with_plain_base64(body):
    """Google's library writes the alphabet that is safe in URLs."""
    return json.dumps(body).replace("-", "+").replace("_", "/")


def _url(host):
    return host.url + host.vendor.base
