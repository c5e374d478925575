"""Builds a request in Anthropic's Messages format.

Anthropic signs each thinking block together with the prompt, the tools and all earlier messages,
and refuses the request if any of them changed. So a reply keeps a fingerprint of what came before
it, and its thinking is sent back only while that still holds.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace

from agentserve.providers import history_repair
from agentserve.providers.context_window.budget import anthropic_output_tokens, thinking_budget
from agentserve.providers.request_memo import rendered
from agentserve.providers.types import AssistantMessage, Message, Request, ToolResult, UserMessage
from agentserve.providers.wire.exchange import Json, with_params
from agentserve.providers.wire.file_blocks import anthropic_blocks
from agentserve.providers.wire.output_schema import enforceable, in_words, unions
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action

THINKING = ("thinking", "redacted_thinking")

_MOST_UNIONS = 16
_CACHE = {"cache_control": {"type": "ephemeral"}}
# PostgreSQL does not keep the order of an object's keys, and the signature ignores it.
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


class AnthropicConversation:
    """A request's prompt, tools and messages in Anthropic's form. `of` makes one."""

    def __init__(self, model: Model, request: Request) -> None:
        self._model = model
        self._request = replace(request, messages=())
        self._system = request.instructions.strip() and request.instructions
        self._output = request.output_schema and enforceable(request.output_schema)
        if self._output and (
            request.quirks.output != "schema" or unions(self._output) > _MOST_UNIONS
        ):
            self._output = None
        if request.output_schema and not self._output:
            self._system += in_words(request.output_schema)
        self._tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
        if _needs_a_stand_in_tool(request):
            self._tools = [{"name": "unavailable", "input_schema": {"type": "object"}}]
        self._messages: list[Json] = []
        self._ids = history_repair.CallIds()
        self._digest = hashlib.sha256()
        self._digested = 0
        self._round_thinks: bool | None = None
        self.dropped = 0
        self.dropped_before = 0

    @classmethod
    def of(cls, model: Model, request: Request) -> "AnthropicConversation":
        return rendered(cls, model, request, _needs_a_stand_in_tool(request))

    def extend(self, messages: Iterator[Message]) -> None:
        origin = history_repair.origin("anthropic", self._model.base_url)
        for message in messages:
            if isinstance(message, AssistantMessage):
                self._add_reply(message, history_repair.own_native(message, origin))
            else:
                self._add_input(message)

    def fingerprint(self) -> str:
        """Hash everything so far. Each message is hashed once, and only if thinking follows it."""
        if not self._digested:
            tools = sorted(self._tools, key=lambda tool: str(tool["name"]))
            self._digest.update(_canonical([self._system, tools]).encode())
        for message in self._messages[self._digested :]:
            self._digest.update(_canonical(message).encode())
        self._digested = len(self._messages)
        return self._digest.hexdigest()[:32]

    def _add_input(self, message: UserMessage | ToolResult) -> None:
        blocks = anthropic_blocks(message.text, message.files)
        if isinstance(message, ToolResult):
            call_id, content = self._ids[message.call_id], blocks if message.files else message.text
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": content}]
            if message.is_error:
                blocks[0]["is_error"] = True
        if self._messages and self._messages[-1]["role"] == "user":
            self._messages[-1]["content"] += blocks
        else:
            self._messages.append({"role": "user", "content": blocks})

    def _add_reply(self, message: AssistantMessage, native: Json) -> None:
        self.dropped_before = native.get("dropped", self.dropped_before)
        own = native.get("blocks")
        if own and (
            native["fingerprint"] != self.fingerprint()
            or sum(block["type"] == "tool_use" for block in own) != len(message.calls)
        ):
            self.dropped += 1
            own = None
        if own:
            calls = iter(message.calls)
            blocks = [
                self._tool_use(next(calls), block) if block["type"] == "tool_use" else block
                for block in own
                if block["type"] != "text" or block["text"].strip()
            ]
        else:
            blocks = [{"type": "text", "text": message.text}] if message.text else []
            blocks += [self._tool_use(call, {}) for call in message.calls]
        if not message.calls:
            self._round_thinks = None
        elif self._round_thinks is None:
            self._round_thinks = blocks[0]["type"] in THINKING
        self._messages.append({"role": "assistant", "content": blocks})

    def _tool_use(self, call: Action, own: Json) -> Json:
        return {
            **own,
            "type": "tool_use",
            "id": self._ids.assign(call, own.get("id")),
            "name": history_repair.call_name(call),
            "input": history_repair.call_object(call),
        }

    def body(self) -> Json:
        messages = list(self._messages)
        # The newest input is written to the cache. The one before it ended the last request, and
        # its mark finds that entry however many blocks have come since.
        for index in (-1, -3)[: len(messages) // 2 + 1]:
            *earlier, last = messages[index]["content"]
            messages[index] = {"role": "user", "content": [*earlier, last | _CACHE]}
        body: Json = {
            "model": self._model.name,
            "max_tokens": anthropic_output_tokens(self._model, self._request.quirks.max_tokens),
            "messages": messages,
            "stream": True,
        }
        if self._system:
            body["system"] = [{"type": "text", "text": self._system, **_CACHE}]
        if self._tools:
            body["tools"] = self._tools
            if not self._request.tools:
                body["tool_choice"] = {"type": "none"}
        if self._output:
            body["output_config"] = {"format": {"type": "json_schema", "schema": self._output}}
        body = with_params(body, self._model, ("messages", "system"))
        if thinking_budget(self._model) and self._round_thinks is False:
            del body["thinking"]  # With a budget, it cannot begin midway through a round of calls.
        return body


def _needs_a_stand_in_tool(request: Request) -> bool:
    """A history with calls needs some tool defined, even when the agent has none left."""
    return not request.tools and any(isinstance(each, ToolResult) for each in request.messages)
