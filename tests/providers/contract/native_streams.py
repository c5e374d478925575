"""The scripted model's three formats, with every field that the vendors' SDKs require."""

import json
import re

from agentserve.testing.requests import ModelRequest
from agentserve.testing.rules import RequestRefused, check_request
from agentserve.testing.streams import error_body, frames

_OF_AN_EVENT = {"sequence_number": 0, "content_index": 0, "summary_index": 0, "logprobs": []}
_OF_A_RESPONSE = {
    "created_at": 1,
    "output": [],
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
}


def check(vendor, body):
    if vendor.prefix == "vertex" and ("model" in body or "anthropic_version" not in body):
        raise RequestRefused("Vertex takes anthropic_version, and no model")
    if vendor.prefix == "mistral":
        ids = [call["id"] for each in body["messages"] for call in each.get("tool_calls") or ()]
        if not all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids):
            raise RequestRefused("Tool call id must be a-z, A-Z, 0-9, with a length of 9.")
        if "stream_options" in body:
            raise RequestRefused("stream_options: Extra inputs are not permitted")
    check_request(vendor.format, _as_usual(vendor, body))


def error(vendor, step):
    body = error_body(vendor.format, step)
    return {}, {"object": "error", **body["error"]} if vendor.prefix == "mistral" else body


def stream(vendor, body, step):
    request = ModelRequest(vendor.format, _as_usual(vendor, body), {}, 0)
    data = [each.partition(b"data: ")[2].strip() for each in frames(request, step) if each]
    events = [json.loads(each) for each in data if each != b"[DONE]"]
    if vendor.format == "chat":
        events = _at_mistral(events) if vendor.prefix == "mistral" else events
        yield from (_frame(_chunk(vendor, event)) for event in events)
        yield b"data: [DONE]\n\n" if b"[DONE]" in data else b""
        return
    for event in events:
        whole = _response_event(event) if vendor.format == "responses" else event
        yield f"event: {event['type']}\n".encode() + _frame(whole)


def _as_usual(vendor, body):
    usual = {name: body[name] for name in body if name != "anthropic_version"}
    if vendor.prefix == "mistral":  # It always reports the usage.
        usual["stream_options"] = {"include_usage": True}
    return {"model": vendor.name, **usual}


def _frame(event):
    return f"data: {json.dumps(event)}\n\n".encode()


def _chunk(vendor, event):
    for choice in event.get("choices", ()):
        if thought := choice["delta"].pop("reasoning_content", None):
            choice["delta"][vendor.reasoning_field] = thought
    return event if "error" in event else event | {"created": 1}


def _at_mistral(events):
    """Mistral sends thinking as a part of the content, and each call whole in the last chunk."""
    kept, calls = [], []
    for event in events:
        if "usage" in event:
            kept[-1]["usage"] = event["usage"]
            kept[-1]["choices"][0]["delta"] |= {"tool_calls": calls} if calls else {}
            continue
        delta = event["choices"][0]["delta"] if "choices" in event else {}
        if thought := delta.pop("reasoning_content", None):
            parts = [{"type": "text", "text": thought}]
            delta["content"] = [{"type": "thinking", "thinking": parts}]
        for call in delta.pop("tool_calls", ()):
            if "id" in call:
                calls.append(call | {"id": call["id"][-9:]})
            else:
                calls[-1]["function"]["arguments"] += call["function"]["arguments"]
        kept.append(event)
    return kept


def _response_event(event):
    if "item" in event:
        event["item"].setdefault("status", "in_progress")
    if response := event.get("response"):
        event["response"] = _OF_A_RESPONSE | response
        if usage := response.get("usage"):
            usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
            usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return _OF_AN_EVENT | event
