"""One request at a time, with the real `openai` package."""

import base64
import threading

import openai
import pytest
from pydantic import BaseModel

from agentserve.testing import call, calls, fail, fail_midway, say
from tests.documents.samples import picture
from tests.servers import ok


def user(content):
    return {"role": "user", "content": content}


def ask(client, content="Hello", model="desk", **fields):
    return client.chat.completions.create(model=model, messages=[user(content)], **fields)


def tool(name):
    return {"type": "function", "function": {"name": name}}


def streamed(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_models_are_the_agents_that_a_token_reaches(desk, connect):
    assert [each.id for each in connect().models.list()] == ["desk", "triage"]
    assert [each.id for each in connect(path="/triage").models.list()] == ["triage"]
    narrow = connect(desk.create_token("narrow", agent="desk"))
    assert [each.id for each in narrow.models.list()] == ["desk"]
    assert narrow.models.retrieve("desk").id == "desk"
    with pytest.raises(openai.PermissionDeniedError):
        ask(narrow, model="triage")


def test_a_reply_comes_after_the_agents_own_tools_with_the_whole_usage(connect, model):
    usage = {"inputTokens": 10, "outputTokens": 3}
    model.add(
        calls(call("lookup", order="7"), text="Wait.", usage=usage), say("Here.", usage=usage)
    )
    reply = ask(connect(path="/desk"), model="any name")
    [choice] = reply.choices
    assert (choice.message.content, choice.message.tool_calls) == ("Here.", None)
    assert (choice.finish_reason, reply.model, reply.usage.total_tokens) == ("stop", "desk", 26)


def test_a_stream_has_text_before_the_turn_ends_and_usage_last(client, model):
    hold = threading.Event()
    model.add(calls(call("receipt"), text="One moment.", hold=hold), say("It is paid."))
    stream = ask(client, stream=True, stream_options={"include_usage": True})
    chunks = [next(stream), next(stream)]
    assert streamed(chunks) == "One "
    hold.set()
    chunks += stream
    first, second, link = streamed(chunks).split("\n\n")
    assert (first, second) == ("One moment.", "It is paid.")
    assert client.get(link.removeprefix("[receipt.txt](")[:-1], cast_to=str) == "Paid."
    assert chunks[-2].choices[0].finish_reason == "stop" and chunks[-1].usage.total_tokens


def test_text_that_a_retry_withdraws_is_marked_in_a_stream(client, model):
    model.add(fail_midway("Half a"), say("Whole."))
    half, note, whole = streamed(ask(client, stream=True)).split("\n\n")
    assert (half, whole) == ("Half a", "Whole.") and "withdrawn" in note


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_turn_raises_and_the_client_does_not_send_it_again(
    desk, client, model, order, stream
):
    model.add(call("ship", order=order), fail(400, "No such model."))
    with pytest.raises(openai.APIError, match="No such model") as raised:
        list(ask(client, stream=stream))
    assert raised.value.code == "model_error" and len(desk.ledger(order)) == 1


def test_a_reply_that_is_cut_off_is_an_error(client, model):
    model.add(say("Long", finish="length"))
    with pytest.raises(openai.APIError) as raised:
        list(ask(client, stream=True))
    assert raised.value.code == "output_limit"


def test_images_and_files_reach_the_model(client, model):
    def url(media_type, data):
        return f"data:{media_type};base64,{base64.b64encode(data).decode()}"

    model.add(say("Red."))
    image = {"type": "image_url", "image_url": {"url": url("image/png", picture("red"))}}
    file = {"type": "file", "file": {"filename": "a.txt", "file_data": url("", b"Blue door")}}
    ask(client, [{"type": "text", "text": "Which colour?"}, image, file])
    [request] = model.requests
    assert len(request.files) == 1 and "Blue door" in str(request.messages)


class Order(BaseModel):
    cents: int


def test_structured_output_is_checked_and_only_the_answer_that_fits_is_streamed(client, model):
    model.add(say('{"cents": "many"}'), say('{"cents": 5}'))
    asking = {"model": "desk", "messages": [user("Total?")], "response_format": Order}
    with client.chat.completions.stream(**asking) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Order(cents=5)
    assert "cents" in model.requests[0].instructions
    assert "'many' is not of type 'integer'" in str(model.requests[1].messages[-1]["text"])


def test_an_agents_own_output_is_its_content(client, model):
    model.add(say('{"urgent": true}'))
    reply = ask(client, model="triage", response_format={"type": "json_object"})
    assert reply.choices[0].message.content == '{"urgent": true}'


def test_a_schema_holds_for_one_turn_of_a_session(desk, model):
    model.add(say('{"cents": 5}'), say("Plain."))
    chat = desk.agent("desk").start("Total?", outputSchema=Order.model_json_schema())
    assert chat.wait_for("turn.completed")["output"] == {"cents": 5}
    assert chat.send("Thanks").wait_for("turn.completed", 2)["result"] == "Plain."


def test_a_user_with_a_token_of_their_own_cannot_set_a_schema(desk, connect, tokens, order):
    token = ok(desk.agent("desk", tokens["backend"]).post(f"/users/{order}/token"))["token"]
    with pytest.raises(openai.PermissionDeniedError, match="response_format"):
        ask(connect(token), response_format={"type": "json_object"})


def test_an_end_user_gets_no_reasoning_usage_or_raw_error(connect, model, order):
    client = connect(headers={"X-Agent-User": order})
    model.add(say("Hi.", reasoning="withheld"), fail(400, "withheld"))
    chunks = list(ask(client, stream=True, stream_options={"include_usage": True}))
    assert streamed(chunks) == "Hi." and "withheld" not in str(chunks) and not chunks[-1].usage
    with pytest.raises(openai.InternalServerError, match="could not answer"):
        ask(client, "Again")


def test_a_stream_ends_with_an_error_when_its_token_is_revoked(desk, connect, model, order):
    hold = threading.Event()
    model.add(say("One two", hold=hold))
    stream = ask(connect(desk.create_token(order)), stream=True)
    assert streamed([next(stream), next(stream)]) == "One "
    desk.run_python(
        f"from agentserve.access.models import Token; Token.objects.filter(name={order!r}).delete()"
    )
    with pytest.raises(openai.APIError) as raised:
        list(stream)
    hold.set()
    assert raised.value.code == "unauthenticated"


def test_what_cannot_be_honoured_is_refused_by_name(client, model):
    schema = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "thing"}}}
    remote = [{"type": "image_url", "image_url": {"url": "https://shop.example/a.png"}}]
    for fields, said in [
        ({"n": 2}, "n: "),
        ({"stop": ["."]}, "stop: "),
        ({"logprobs": True}, "logprobs: "),
        ({"tool_choice": "required"}, "tool_choice: "),
        ({"tools": [tool("weather")]}, "tools: The agent runs only its own"),
        ({"functions": [{"name": "weather"}]}, "functions: "),
        ({"modalities": ["text", "audio"]}, "modalities: "),
        ({"extra_body": {"max_tool_calls": 1}}, "max_tool_calls: "),
        ({"extra_body": {"include": ["message.output_text.logprobs"]}}, "include: "),
        ({"response_format": schema}, "response_format: It is no JSON Schema"),
        ({"response_format": schema, "model": "triage"}, "output type of its own"),
        ({"content": remote}, "messages.0.content.0: The server fetches no address"),
        ({"content": [{"type": "input_audio"}]}, "'input_audio' is not supported"),
        ({"content": [{"type": "file", "file": {"file_id": "f"}}]}, "not its id"),
        ({"content": " "}, "no text and no file"),
        ({"model": ""}, "model: "),
    ]:
        with pytest.raises(openai.BadRequestError) as raised:
            ask(client, **fields)
        assert said in raised.value.body["message"]
        assert raised.value.type == "invalid_request_error"


def test_tools_pass_if_open_webui_added_them_or_none_may_be_called(client, model):
    for fields in [
        {"tools": [tool("get_current_timestamp")]},
        {"tools": [tool("weather")], "extra_headers": {"X-OpenWebUI-User-Role": "user"}},
        {"tools": [tool("weather")], "tool_choice": "none"},
        {"functions": [{"name": "weather"}], "function_call": "none"},
    ]:
        model.add(say("Hi."))
        assert ask(client, **fields).choices[0].message.content == "Hi."
    assert ["lookup" in each.tools for each in model.requests] == [True, True, False, False]


def test_a_stranger_learns_no_agents_name(connect):
    for slug in ("desk", "absent", ""):
        with pytest.raises(openai.AuthenticationError):
            ask(connect("wrong"), model=slug)
    with pytest.raises(openai.NotFoundError):
        ask(connect(), model="absent")


def test_a_crash_is_an_error_and_asking_again_repeats_no_write(desk, client, model, order):
    hold = threading.Event()
    model.add(call("ship", order=order), say("Lost words", hold=hold), say("Shipped."))
    stream = ask(client, stream=True, user=order)
    assert streamed([next(stream), next(stream)]) == "Lost "
    desk.kill()
    try:
        hold.set()
        with pytest.raises(Exception, match=r"(?i)connection"):
            list(stream)
    finally:
        desk.start()
    assert ask(client, user=order).choices[0].message.content == "Shipped."
    assert len(desk.ledger(order)) == 1
