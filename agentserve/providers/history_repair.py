"""Repairs a history so that every provider accepts it.

Each repair depends only on the messages before it. A longer history therefore starts with the same
bytes, which prompt caches and signed thinking both need.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from agentserve.providers.types import AssistantMessage, Message, Request, ToolResult, UserMessage
from agentserve.sdk.events import Action

# Only Anthropic's format has a flag for a failed call.
ERROR_PREFIX = "Tool error: "

_CONTINUE = UserMessage("Continue.")
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}").fullmatch
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}").fullmatch
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch


def acceptable(messages: Sequence[Message], *, prompted: bool = False) -> Iterator[Message]:
    """Yield the history with nothing blank in it, and something to answer before each reply."""
    for message in messages:
        blank = not message.text or message.text.isspace()
        if isinstance(message, AssistantMessage):
            if blank and not message.calls:
                continue
            if not prompted:
                yield _CONTINUE
            prompted = False
            if blank and message.text:
                message = AssistantMessage("", message.calls, message.native)
        else:
            prompted = True
            if blank and isinstance(message, ToolResult):
                message = replace(message, text="(no output)")
            elif blank:
                message = replace(message, text="(empty message)")
        yield message
    if not prompted:
        yield _CONTINUE


def alternating(messages: Iterable[Message]) -> list[Message]:
    """Return the history with a reply before each later message of the user, or the two merged."""
    result: list[Message] = []
    for message in messages:
        if result and isinstance(message, UserMessage):
            if isinstance(last := result[-1], UserMessage):
                text = f"{result.pop().text}\n\n{message.text}"
                message = UserMessage(text, last.files + message.files)
            elif isinstance(result[-1], ToolResult):
                result.append(AssistantMessage("(no reply)"))
        result.append(message)
    return result


def origin(wire: str, base_url: str | None) -> str:
    """Name who can read a reply's own blocks: servers of one format refuse each other's."""
    return f"{wire}:{zlib.crc32(base_url.encode()):08x}" if base_url else wire


def prompt_mark(request: Request) -> str:
    """A gateway passes on Anthropic's thinking, which is signed with the prompt and the tools."""
    tools = sorted(json.dumps([t.name, t.description, t.schema]) for t in request.tools)
    return f"{zlib.crc32(json.dumps([request.instructions, tools]).encode()):08x}"


def own_native(message: AssistantMessage, reader: str) -> dict[str, Any]:
    native = message.native
    return native if native and native.get("origin") == reader else {}


class CallIds(dict[str, str]):
    """The id under which each of our calls is sent. A `short` one is nine letters or digits."""

    def __init__(self, *, short: bool = False) -> None:
        self._legal, self._form = (_SHORT_ID, "call{:05}") if short else (_LEGAL_ID, "call_{}")
        self._taken: set[str] = set()

    def assign(self, call: Action, preferred: str | None = None) -> str:
        sent = preferred or call.call_id
        position = len(self._taken)
        while sent in self._taken or not self._legal(sent):
            sent = self._form.format(position)
            position += 1
        self._taken.add(sent)
        self[call.call_id] = sent
        return sent


def call_name(call: Action) -> str:
    """Return a legal name even for a tool that the model invented."""
    name = call.tool_name
    return name if _LEGAL_NAME(name) else re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def call_object(call: Action) -> dict[str, Any]:
    """Return the input as an object. Servers refuse a history that holds broken arguments."""
    return call.input if isinstance(call.input, dict) else {"invalid_json": call.input}


def call_arguments(call: Action) -> str:
    return to_json(call_object(call)).decode()


def result_text(result: ToolResult) -> str:
    return ERROR_PREFIX + result.text if result.is_error else result.text
