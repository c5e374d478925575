"""A request that the scripted model received, and a view of it that is the same in all formats."""

import base64
import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from agentserve.providers.context_window.summaries import INSTRUCTIONS
from agentserve.providers.history_repair import ERROR_PREFIX

Json = dict[str, Any]
Format = Literal["chat", "responses", "anthropic"]
FILE_BLOCKS = ("image_url", "file", "input_image", "input_file", "image", "document")


@dataclass(frozen=True)
class SentFile:
    """An image or a PDF in a request."""

    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class ModelRequest:
    """Header names are in lower case. `abandoned` is set if the client left in mid-reply."""

    format: Format
    body: Json
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    client_port: int = 0
    abandoned: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def instructions(self) -> str:
        if self.format == "chat":
            system = [m for m in self.body["messages"] if m["role"] in ("system", "developer")]
            return "".join(_text(message["content"]) for message in system)
        return _text(self.body.get("system" if self.format == "anthropic" else "instructions"))

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model may call."""
        if self.body.get("tool_choice") in ("none", {"type": "none"}):
            return []
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def messages(self) -> list[Json]:
        """Dicts of `role` (user, assistant or tool), `text`, `calls`, `call_id` and `is_error`.

        A call is a dict of `id`, `name` and `input`.
        """
        read = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[self.format]
        return list(read(self.body))

    @property
    def files(self) -> list[SentFile]:
        """The images and PDFs of all the messages, in order."""
        items = self.body["input" if self.format == "responses" else "messages"]
        return [] if isinstance(items, str) else list(_files(items))

    @property
    def wants_summary(self) -> bool:
        """Whether the server is compacting a conversation, and asks for its summary."""
        return self.instructions == INSTRUCTIONS


def blocks(content: Any) -> list[Json]:
    """Return content as a list of blocks. Every format lets a string stand for one of text."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _files(items: list[Json]) -> Iterator[SentFile]:
    for item in items:
        if item.get("type") not in FILE_BLOCKS:
            yield from _files(blocks(item.get("content") or item.get("output")))
            continue
        match item:
            case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
                pass
            case (
                {"type": "image_url", "image_url": {"url": url}}
                | {"type": "input_image", "image_url": str(url)}
                | {"type": "file", "file": {"filename": _, "file_data": url}}
                | {"type": "input_file", "filename": _, "file_data": url}
            ) if url.startswith("data:"):
                media_type, data = url.removeprefix("data:").split(";base64,")
            case _:
                raise ValueError(f"a block of the type {item['type']} lacks its content")
        yield SentFile(media_type, base64.b64decode(data, validate=True))


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in blocks(content))


def _message(role: str, text: str, **fields: Any) -> Json:
    return {"role": role, "text": text, "calls": [], "call_id": None, "is_error": False, **fields}


def _result(call_id: str, content: Any) -> Json:
    text = _text(content)
    failed = text.startswith(ERROR_PREFIX)
    return _message("tool", text.removeprefix(ERROR_PREFIX), call_id=call_id, is_error=failed)


def _call(call_id: str, function: Json) -> Json:
    return {"id": call_id, "name": function["name"], "input": json.loads(function["arguments"])}


def _chat(body: Json) -> Iterator[Json]:
    for message in body["messages"]:
        if message["role"] == "tool":
            yield _result(message["tool_call_id"], message["content"])
        elif message["role"] not in ("system", "developer"):
            calls = [_call(call["id"], call["function"]) for call in message.get("tool_calls", ())]
            yield _message(message["role"], _text(message.get("content")), calls=calls)


def _responses(body: Json) -> Iterator[Json]:
    items = body["input"]
    reply: Json | None = None
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        if kind == "function_call" or item.get("role") == "assistant":
            reply = reply or _message("assistant", "")
            reply["text"] += _text(item.get("content"))
            if kind == "function_call":
                reply["calls"].append(_call(item["call_id"], item))
        elif kind != "reasoning":
            if reply:
                yield reply
                reply = None
            if kind == "function_call_output":
                yield _result(item["call_id"], item["output"])
            elif item["role"] == "user":
                yield _message("user", _text(item["content"]))
    if reply:
        yield reply


def _anthropic(body: Json) -> Iterator[Json]:
    for message in body["messages"]:
        content = blocks(message["content"])
        if message["role"] == "assistant":
            calls = [
                {"id": block["id"], "name": block["name"], "input": block["input"]}
                for block in content
                if block["type"] == "tool_use"
            ]
            yield _message("assistant", _text(content), calls=calls)
            continue
        for block in content:
            if block["type"] == "tool_result":
                text, failed = _text(block.get("content")), block.get("is_error", False)
                yield _message("tool", text, call_id=block["tool_use_id"], is_error=failed)
            elif block["type"] not in FILE_BLOCKS:
                yield _message(message["role"], _text([block]))
