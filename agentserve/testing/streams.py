"""Writes a step as the events of each wire format."""

import json
import secrets
from collections.abc import Iterator

from agentserve.testing.requests import Format, Json, ModelRequest
from agentserve.testing.signatures import digest, thinking_signature
from agentserve.testing.steps import Fail, ScriptedCall, ScriptedReply

# Among the events, None marks a place where the reply may pause: after each piece of text, or
# once where the text would be.
Events = Iterator[Json | str | None]

# The error's type at Anthropic, and its code at OpenAI.
_ERRORS = {
    401: ("authentication_error", "invalid_api_key"),
    402: ("billing_error", "insufficient_quota"),
    403: ("permission_error", None),
    404: ("not_found_error", "model_not_found"),
    413: ("request_too_large", None),
    429: ("rate_limit_error", "rate_limit_exceeded"),
    529: ("overloaded_error", "server_is_overloaded"),
}


def error_body(format: Format, step: Fail) -> Json:
    usual = "invalid_request_error" if step.status < 500 else "api_error"
    kind, code = _ERRORS.get(step.status, (usual, None))
    if format == "anthropic":
        return {"type": "error", "error": {"type": step.code or kind, "message": step.message}}
    return {"error": {"message": step.message, "type": usual, "code": step.code or code}}


def frames(request: ModelRequest, step: ScriptedReply) -> Iterator[bytes | None]:
    """Yield each server-sent event, and None wherever the reply may pause."""
    write = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[request.format]
    for event in write(request.body, step):
        if event is None:
            yield None
        elif isinstance(event, str):
            yield f"data: {event}\n\n".encode()
        else:
            name = "" if request.format == "chat" else f"event: {event['type']}\n"
            # Like the real services, leave U+2028 raw. Only half a surrogate pair is escaped.
            data = json.dumps(event, ensure_ascii=False)
            yield f"{name}data: {data}\n\n".encode(errors="backslashreplace")


def _new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def _call_id(call: ScriptedCall, prefix: str) -> str:
    return _new_id(prefix) if call.id is None else call.id


def _halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(body: Json, step: ScriptedReply) -> Events:
    head = {"id": _new_id("chatcmpl"), "object": "chat.completion.chunk", "model": body["model"]}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    if step.reasoning:
        yield from (chunk({"reasoning_content": half}) for half in _halves(step.reasoning))
    for piece in step.chunks or [""]:
        yield chunk({"content": piece})
        yield None
    if isinstance(step.breaks, Fail):
        yield error_body("chat", step.breaks)
        yield "[DONE]"
    if step.breaks:
        return
    for index, call in enumerate(step.calls):
        start = {"index": index, "id": _call_id(call, "call"), "type": "function"}
        yield chunk({"tool_calls": [start | {"function": {"name": call.name, "arguments": ""}}]})
        for half in _halves(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    finish = {"refusal": "content_filter"}.get(step.finish, step.finish)
    yield chunk({}, "tool_calls" if step.calls and finish == "stop" else finish)
    if body.get("stream_options", {}).get("include_usage"):
        usage = {
            "prompt_tokens": step.usage.input_tokens,
            "completion_tokens": step.usage.output_tokens,
            "total_tokens": step.usage.input_tokens + step.usage.output_tokens,
            "prompt_tokens_details": _cached(step),
        }
        yield head | {"choices": [], "usage": usage}
    yield "[DONE]"


def _cached(step: ScriptedReply) -> Json:
    return {
        "cached_tokens": step.usage.cache_read_tokens,
        "cache_write_tokens": step.usage.cache_write_tokens,
    }


def _responses(body: Json, step: ScriptedReply) -> Events:
    response = {"id": _new_id("resp"), "object": "response", "model": body["model"]}
    output: list[Json] = []
    after = ""

    def event(kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "output_index": len(output), **fields}

    def done(item: Json) -> Events:
        yield event("output_item.done", item=item)
        output.append(item)

    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    if step.reasoning is not None:
        item: Json = {"id": _new_id("rs"), "type": "reasoning", "summary": []}
        after = f"_after_{item['id']}"
        yield event("output_item.added", item=item)
        for half in _halves(step.reasoning):
            yield event("reasoning_summary_text.delta", item_id=item["id"], delta=half)
        summary = [{"type": "summary_text", "text": step.reasoning}]
        yield from done(item | {"summary": summary, "encrypted_content": digest(item["id"])})
    if step.chunks:
        item = {"id": _new_id("msg") + after, "type": "message", "role": "assistant"}
        yield event("output_item.added", item=item | {"content": []})
        for piece in step.chunks:
            yield event("output_text.delta", item_id=item["id"], delta=piece)
            yield None
        if not step.breaks:
            text = {"type": "output_text", "text": "".join(step.chunks), "annotations": []}
            yield from done(item | {"status": "completed", "content": [text]})
    else:
        yield None
    if isinstance(step.breaks, Fail):
        error = {"code": step.breaks.code or "server_is_overloaded", "message": step.breaks.message}
        yield {"type": "response.failed", "response": response | {"error": error}}
    if step.breaks:
        return
    for call in step.calls:
        item = {"id": _new_id("fc") + after, "type": "function_call", "name": call.name}
        item["call_id"] = _call_id(call, "call")
        yield event("output_item.added", item=item | {"arguments": ""})
        for half in _halves(call.arguments):
            yield event("function_call_arguments.delta", item_id=item["id"], delta=half)
        yield from done(item | {"status": "completed", "arguments": call.arguments})
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(step.finish)
    response["status"] = "incomplete" if reason else "completed"
    response["incomplete_details"] = {"reason": reason} if reason else None
    response["usage"] = {
        "input_tokens": step.usage.input_tokens,
        "output_tokens": step.usage.output_tokens,
        "input_tokens_details": _cached(step),
    }
    yield {"type": f"response.{response['status']}", "response": response | {"output": output}}


def _anthropic(body: Json, step: ScriptedReply) -> Events:
    read, written = step.usage.cache_read_tokens, step.usage.cache_write_tokens
    usage = {
        "input_tokens": step.usage.input_tokens - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": min(step.usage.output_tokens, 1),
    }
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": message | {"model": body["model"], "usage": usage}}
    yield {"type": "ping"}
    index = 0

    def event(kind: str, **fields: object) -> Json:
        return {"type": f"content_block_{kind}", "index": index, **fields}

    if step.reasoning is not None:
        yield event("start", content_block={"type": "thinking", "thinking": "", "signature": ""})
        for half in _halves(step.reasoning):
            yield event("delta", delta={"type": "thinking_delta", "thinking": half})
        signature = thinking_signature(step.reasoning, body, len(body["messages"]))
        yield event("delta", delta={"type": "signature_delta", "signature": signature})
        yield event("stop")
        index += 1
    # The block opens even with no text for it, as the real one can. Sent back, it is refused.
    yield event("start", content_block={"type": "text", "text": ""})
    for piece in step.chunks or [""]:
        if piece:
            yield event("delta", delta={"type": "text_delta", "text": piece})
        yield None
    if isinstance(step.breaks, Fail):
        yield error_body("anthropic", step.breaks)
    if step.breaks:
        return
    yield event("stop")
    for call in step.calls:
        index += 1
        block = {"type": "tool_use", "id": _call_id(call, "toolu"), "name": call.name, "input": {}}
        yield event("start", content_block=block)
        for half in _halves(call.arguments):
            yield event("delta", delta={"type": "input_json_delta", "partial_json": half})
        yield event("stop")
    reason = {"stop": "end_turn", "length": "max_tokens"}.get(step.finish, step.finish)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use" if step.calls and step.finish == "stop" else reason},
        "usage": {"output_tokens": step.usage.output_tokens},
    }
    yield {"type": "message_stop"}
