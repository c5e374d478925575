"""The rules by which the real services refuse a request."""

import json
import re
from typing import Any

from agentserve.testing.requests import Format, Json, ModelRequest, blocks
from agentserve.testing.signatures import digest, thinking_signature

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_THINKING = ("thinking", "redacted_thinking")
_BOUNDS = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems", "oneOf"}
_FILE_STARTS = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
    "application/pdf": b"%PDF-",
}


class RequestRefused(AssertionError):
    """The real service would answer 400."""


def check_request(format: Format, body: Json) -> None:
    """Raise `RequestRefused` if a service that speaks `format` would refuse this body."""
    check_format = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[format]
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        _require(body["model"], "model is required")
        for tool in body.get("tools", ()):
            _name(tool.get("function", tool)["name"])
        request = ModelRequest(format, body)
        _require(len(set(request.tools)) == len(request.tools), "tool names must be unique")
        _pairs(request.messages)
        _files(request)
        check_format(body)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise RequestRefused(f"malformed request: {error!r}") from error


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise RequestRefused(rule)


def _name(name: str) -> None:
    _require(_NAME.fullmatch(name), f"tool name {name!r} does not match {_NAME.pattern}")


def _pairs(messages: list[Json]) -> None:
    _require(messages, "at least one message is required")
    seen: set[str] = set()
    waiting: set[str] = set()
    for message in messages:
        _require(message["role"] in ("user", "assistant", "tool"), "unknown role")
        if message["role"] == "tool":
            call_id = message["call_id"]
            _require(call_id in seen, f"result {call_id!r} has no call before it")
            _require(call_id in waiting, f"call {call_id!r} has more than one result")
            waiting.remove(call_id)
            continue
        _require(not waiting, f"calls {sorted(waiting)} have no result right after them")
        for call in message["calls"]:
            _name(call["name"])
            _require(_NAME.fullmatch(call["id"]), f"call id {call['id']!r} is not valid")
            _require(call["id"] not in seen, f"call id {call['id']!r} is repeated")
            _require(isinstance(call["input"], dict), "a call's input must be an object")
            seen.add(call["id"])
            waiting.add(call["id"])
    _require(not waiting, f"calls {sorted(waiting)} have no result right after them")


def _files(request: ModelRequest) -> None:
    for file in request.files:
        start = _FILE_STARTS.get(file.media_type)
        _require(start, f"the media type {file.media_type!r} is not supported")
        _require(file.data.startswith(start or b""), f"the data is not {file.media_type}")


def _chat(body: Json) -> None:
    _require(body.get("tools") != [], "tools must not be an empty array")
    for message in body["messages"]:
        _require(message.get("tool_calls") != [], "tool_calls must not be an empty array")
        _require(message.get("content") or message.get("tool_calls"), "a message is empty")
        kinds = {block["type"] for block in blocks(message.get("content"))}
        _require(message["role"] != "tool" or kinds <= {"text"}, "a tool's result must be text")
    output = body.get("response_format", {}).get("json_schema", {})
    if output.get("strict"):
        _closed(output["schema"])


def _responses(body: Json) -> None:
    items: list[Json] = [] if isinstance(body["input"], str) else body["input"]
    seen: set[str] = set()
    for position, item in enumerate(items, 1):
        if item_id := item.get("id"):
            _require(item_id not in seen, f"duplicate item with id {item_id!r}")
            seen.add(item_id)
            _, _, needed = item_id.partition("_after_")
            _require(
                not needed or needed in seen,
                f"item {item_id!r} was provided without its required reasoning item",
            )
        if item.get("type") == "reasoning":
            _require(
                item.get("encrypted_content") == digest(item_id),
                f"the encrypted content of {item_id!r} could not be verified",
            )
            _require(
                position < len(items)
                and items[position].get("id", "").endswith(f"_after_{item_id}"),
                f"reasoning item {item_id!r} was provided without its required following item",
            )
    output = body.get("text", {}).get("format", {})
    if output.get("strict"):
        _closed(output["schema"])


def _anthropic(body: Json) -> None:
    messages = body["messages"]
    _require(body.get("max_tokens"), "max_tokens is required")
    _require(messages[0]["role"] == "user", "the first message must be the user's")
    _require(messages[-1]["role"] == "user", "assistant prefill is not supported")
    every = [*blocks(body.get("system")), *body.get("tools", ())]
    round_start: Json | None = None
    for position, message in enumerate(messages):
        content = blocks(message["content"])
        _require(content, f"messages.{position}: content must not be empty")
        every += content
        for block in content:
            if block["type"] == "thinking":
                _signed(block, body, position)
        if message["role"] == "assistant":
            has_calls = any(block["type"] == "tool_use" for block in content)
            _require(not has_calls or body.get("tools"), "tool_use blocks need tools defined")
            _require(content[-1]["type"] not in _THINKING, "a message cannot end with thinking")
            round_start = (round_start or content[0]) if has_calls else None
    for block in every:
        if block.get("type") == "text":
            _require(block["text"].strip(), "text blocks must contain non-whitespace text")
        if block.get("is_error"):
            _require(block.get("content"), "content cannot be empty if is_error is true")
    _require(sum("cache_control" in block for block in every) <= 4, "over 4 cache_control blocks")
    if round_start and body.get("thinking", {}).get("type") == "enabled":
        _require(round_start["type"] in _THINKING, "a round of calls must start with thinking")
    if output := body.get("output_config", {}).get("format"):
        _closed(output["schema"], _BOUNDS)
        unions = json.dumps(output["schema"]).count('"anyOf": [')
        _require(unions <= 16, "output schema: too many parameters with union types (limit: 16)")


def _signed(block: Json, body: Json, position: int) -> None:
    text, _, prefix = thinking_signature(block["thinking"], body, position).partition(".")
    signed_text, _, signed_prefix = block["signature"].partition(".")
    where = f"messages.{position}: invalid signature in thinking block"
    _require(signed_text == text, f"{where}: it cannot be modified")
    _require(signed_prefix == prefix, f"{where}: it is bound to a different conversation")


def _closed(schema: Any, unsupported: set[str] | None = None) -> None:
    """Check a schema that the service is asked to enforce."""
    if found := schema.keys() & (unsupported or {"oneOf"}):
        raise RequestRefused(f"output schema: {sorted(found)} is not supported")
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        _require(closed, "output schema: additionalProperties must be false")
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in filter(None, [*named, *schema.get("anyOf", ()), schema.get("items")]):
        _closed(child, unsupported)
