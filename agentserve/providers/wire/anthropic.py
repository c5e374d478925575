"""Anthropic's Messages format: the reader of its stream. `anthropic_body` builds the request."""

import json

from agentserve.providers.failures import from_error
from agentserve.providers.types import OnPart, Request
from agentserve.providers.wire.anthropic_body import THINKING, AnthropicConversation
from agentserve.providers.wire.exchange import Json, StreamedExchange, action, parse
from agentserve.providers.wire.streamed_calls import distinct_arguments
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action, Usage
from agentserve.sdk.tools.arguments import join
from agentserve.text.sanitize import clean

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicExchange(StreamedExchange):
    wire = "anthropic"
    path = "/v1/messages"

    def __init__(self, model: Model, request: Request, on_part: OnPart) -> None:
        super().__init__(model, request, on_part)
        self._conversation = AnthropicConversation.of(model, request)
        self.body = self._conversation.body()
        if self._conversation.dropped > self._conversation.dropped_before:
            self.notice = (
                "The instructions, tools or history changed, so earlier thinking is left out."
            )
        self._blocks: dict[int, Json] = {}
        self._places: dict[int, int] = {}  # Where in `_blocks` each index was last opened.
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._arguments: dict[int, str] = {}
        self._tokens: dict[str, int] = {}

    @staticmethod
    def headers(key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def read(self, data: str) -> None:
        if data == "[DONE]":  # Some gateways add it, out of habit.
            return
        event = parse(data)
        match event.get("type"):
            case "content_block_delta":
                delta = event["delta"]
                if name := _DELTA_FIELDS.get(delta["type"]):
                    self._add(event["index"], name, delta[name])
            case "content_block_start":
                self._open(event["index"], event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self.end_with(reason)
            case "message_stop":
                self._finish()
            case kind if kind == "error" or event.get("error"):
                raise from_error(event.get("error"))

    def _open(self, index: int, block: Json) -> None:
        """A gateway may give two blocks one index, or open one call twice."""
        place = self._places.get(index)
        if place is None or not block.get("id") or self._blocks[place].get("id") != block["id"]:
            place = self._places[index] = len(self._blocks)
        self._blocks[place] = block
        for name in ("text", "thinking"):
            if block.get(name):
                self._add(index, name, block[name])

    def _add(self, index: int, name: str, piece: str) -> None:
        self._pieces.setdefault((self._places[index], name), []).append(piece)
        if name == "text":
            self.content.add(piece)
        elif name == "thinking":
            self.reasoning.add(piece)

    def _count(self, usage: Json | None) -> None:
        """Counts are cumulative, so a later one replaces an earlier one."""
        self._tokens |= {name: count for name, count in (usage or {}).items() if count}

    def _finish(self) -> None:
        for (index, name), pieces in self._pieces.items():
            if name == "partial_json":
                distinct = distinct_arguments(pieces, may_grow=True)
                self._arguments[index] = "".join(distinct)  # Two stay one broken input.
            else:
                self._blocks[index][name] = join(pieces)
        read = self._tokens.get("cache_read_input_tokens", 0)
        written = self._tokens.get("cache_creation_input_tokens", 0)
        self.usage = Usage(
            input_tokens=self._tokens.get("input_tokens", 0) + read + written,
            output_tokens=self._tokens.get("output_tokens", 0),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        self.finished = True

    def calls(self) -> list[Action]:
        return [
            action(block["name"], self._arguments.get(index) or json.dumps(block.get("input", {})))
            for index, block in self._blocks.items()
            if block["type"] == "tool_use"
        ]

    def native(self) -> Json | None:
        native: Json = {}
        blocks = list(self._blocks.values())
        thinking = [block for block in blocks if block["type"] in THINKING]
        # Thinking without a signature is refused, and cleaning would void one.
        signed = all("signature" in block or "data" in block for block in thinking)
        if thinking and signed and clean(thinking) == thinking:
            native |= {"blocks": blocks, "fingerprint": self._conversation.fingerprint()}
        if self.notice:
            native["dropped"] = self._conversation.dropped
        return native or None
