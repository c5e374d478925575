"""The stand-in is held to each vendor's own SDK: its address, its credentials and its shapes."""

import json

import pytest

from agentserve.testing import call, calls, fail, say
from tests.providers.contract.stand_in import AWS_KEY_ID, GOOGLE_TOKEN
from tests.providers.contract.vendors import KEY

HELLO = [{"role": "user", "content": "Hello"}]
STRICT = {"max_retries": 0, "_strict_response_validation": True}


def by_openai(host):
    import openai

    url = host.url + host.vendor.path.removesuffix("/responses").removesuffix("/chat/completions")
    if host.vendor.prefix == "azure":
        client = openai.AzureOpenAI(base_url=url, api_key=KEY, api_version="v1", **STRICT)
        client._custom_query = {}  # The v1 API takes no api-version.
    else:
        client = openai.OpenAI(base_url=url, api_key=KEY, **STRICT)
    with client:
        if host.vendor.format == "chat":
            return _read_chunks(client.chat.completions.create(**_chat_request(host)))
        *_, last = client.responses.create(model=host.vendor.name, input=HELLO, stream=True)
    response = last.response
    return response.output_text, response.output[-1].arguments, response.usage.output_tokens


def by_groq(host):
    import groq

    with groq.Groq(base_url=host.url, api_key=KEY, **STRICT) as client:
        request = _chat_request(host)
        request["extra_body"] = {"stream_options": request.pop("stream_options")}
        return _read_chunks(client.chat.completions.create(**request))


def by_mistral(host):
    from mistralai.client import Mistral

    with Mistral(server_url=host.url, api_key=KEY) as client:
        events = client.chat.stream(model=host.vendor.name, messages=HELLO)
        return _read_chunks(event.data for event in events)


def by_anthropic(host):
    import anthropic

    if host.vendor.prefix == "vertex":
        place = {"region": "europe-west4", "project_id": "shop", "base_url": f"{host.url}/v1"}
        client = anthropic.AnthropicVertex(access_token=GOOGLE_TOKEN, **place, **STRICT)
    else:
        client = anthropic.Anthropic(base_url=host.url, api_key=KEY, **STRICT)
    with client, client.messages.stream(model=host.vendor.name, messages=HELLO, max_tokens=9) as s:
        message = s.get_final_message()
    _, text, use = message.content
    return text.text, json.dumps(use.input), message.usage.output_tokens


def by_boto3(host):
    import boto3
    from botocore.config import Config

    client = boto3.Session(AWS_KEY_ID, "made-up", region_name="eu-west-1").client(
        "bedrock-runtime", endpoint_url=host.url, config=Config(retries={"total_max_attempts": 1})
    )
    messages = [{"role": "user", "content": [{"text": "Hello"}]}]
    events = list(client.converse_stream(modelId=host.vendor.name, messages=messages)["stream"])
    deltas = [event.get("contentBlockDelta", {}).get("delta", {}) for event in events]
    arguments = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
    text = "".join(delta.get("text", "") for delta in deltas)
    return text, arguments, events[-1]["metadata"]["usage"]["outputTokens"]


def by_google(host):
    from google import genai

    on_vertex = {"vertexai": True, "project": "shop", "location": "europe-west4"}
    options = {"base_url": host.url, "retry_options": {"attempts": 1}}
    if host.vendor.prefix == "vertex":
        client = genai.Client(**on_vertex, http_options=options)
    else:
        client = genai.Client(api_key=KEY, http_options=options | {"api_version": "v1beta"})
    with client:
        chunks = list(client.models.generate_content_stream(model=host.vendor.name, contents="Hi"))
    parts = [part for chunk in chunks for part in chunk.parts if not part.thought]
    usage = chunks[-1].usage_metadata
    written = usage.candidates_token_count + usage.thoughts_token_count
    return "".join(p.text or "" for p in parts), json.dumps(parts[-1].function_call.args), written


def _chat_request(host):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": host.vendor.name, "messages": HELLO, **options}


def _read_chunks(stream):
    chunks = list(stream)
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    text = "".join(delta.content for delta in deltas if isinstance(delta.content, str))
    arguments = "".join(c.function.arguments for delta in deltas for c in delta.tool_calls or ())
    return text, arguments, chunks[-1].usage.completion_tokens


@pytest.fixture
def ask(host):
    """DeepSeek, OpenRouter and Ollama document OpenAI's SDK as the client of these routes."""
    own = {"groq": by_groq, "mistral": by_mistral}.get(host.vendor.prefix)
    by_format = {"anthropic": by_anthropic, "converse": by_boto3, "gemini": by_google}
    return lambda: (own or by_format.get(host.vendor.format, by_openai))(host)


def test_the_sdk_reaches_the_stand_in_and_reads_its_stream(host, ask):
    host.add(calls(call("weather", city="Oslo"), text="Let me look.", reasoning="Oslo is meant."))
    assert ask() == ("Let me look.", '{"city": "Oslo"}', 5)


def test_the_sdk_reads_the_stand_ins_error(host, ask):
    host.add(fail(429, "Slow down"))
    with pytest.raises(Exception, match=r"(?s)(429|ThrottlingException).*Slow down"):
        ask()


@pytest.mark.parametrize(
    "host", ["openai", "chat", "azure", "anthropic", "mistral", "groq"], indirect=True
)
def test_our_request_has_only_fields_that_the_sdk_declares(host, conversation):
    host.add(calls(call("weather", city="Oslo"), reasoning="Oslo is meant."), say("Sunny"))
    conversation.send()
    conversation.go_on()
    body = host.requests[-1].body
    if host.vendor.prefix == "mistral":
        from mistralai.client.models import ChatCompletionStreamRequest as Declared

        Declared.model_validate(body)
        assert set(body) <= set(Declared.model_fields)
        return
    if host.vendor.prefix == "groq":
        from groq.types.chat.completion_create_params import CompletionCreateParams as Declared

        del body["stream_options"]  # The SDK describes it with its chunk's `usage` alone.
    elif host.vendor.format == "chat":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Declared,
        )
    elif host.vendor.format == "responses":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Declared,
        )
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Declared
    assert set(body) <= set(Declared.__annotations__)
