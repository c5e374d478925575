"""OpenAI's Responses format. Nothing is stored there: reasoning travels with the history."""

import json
from collections.abc import Iterator

from agentserve.providers import history_repair
from agentserve.providers.failures import from_error
from agentserve.providers.request_memo import rendered
from agentserve.providers.types import AssistantMessage, Message, OnPart, Request, UserMessage
from agentserve.providers.wire.exchange import (
    Json,
    StreamedExchange,
    action,
    openai_usage,
    parse,
    with_params,
)
from agentserve.providers.wire.file_blocks import responses_content
from agentserve.providers.wire.output_schema import openai_format, openai_instructions
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action
from agentserve.sdk.tools.arguments import join

_NO_ARGUMENTS = {"", "{}"}


class _Input:
    def __init__(self, model: Model, request: Request) -> None:
        self._origin = history_repair.origin(ResponsesExchange.wire, model.base_url)
        self._ids = history_repair.CallIds()
        self._item_ids: set[str] = set()
        self.items: list[Json] = []

    def extend(self, messages: Iterator[Message]) -> None:
        items, ids = self.items, self._ids
        for message in messages:
            if isinstance(message, UserMessage):
                content = responses_content(message.text, message.files)
                items.append({"role": "user", "content": content})
            elif isinstance(message, AssistantMessage):
                own = history_repair.own_native(message, self._origin).get("items")
                own = own and _own_items(message, own, ids, self._item_ids)
                items += own or _plain_items(message, ids)
            else:
                call_id, text = ids[message.call_id], history_repair.result_text(message)
                output = responses_content(text, message.files)
                items.append({"type": "function_call_output", "call_id": call_id, "output": output})


def body(model: Model, request: Request) -> Json:
    items = list(rendered(_Input, model, request).items)
    result: Json = {"model": model.name, "input": items, "stream": True, "store": False}
    if (instructions := openai_instructions(request)).strip():
        result["instructions"] = instructions
    if request.tools:
        # Left unset, `strict` would make every optional argument required.
        result["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
                "strict": False,
            }
            for tool in request.tools
        ]
    if request.output_schema is not None and request.quirks.output == "schema":
        result["text"] = {"format": {"type": "json_schema", **openai_format(request.output_schema)}}
    return with_params(result, model, ("input", "instructions"))


def _plain_items(message: AssistantMessage, ids: history_repair.CallIds) -> list[Json]:
    """Render a reply without item ids, each of which would demand its reasoning item."""
    items = [_call_item(call, {}, ids) for call in message.calls]
    if message.text:
        content = [{"type": "output_text", "text": message.text}]
        items.insert(0, {"type": "message", "role": "assistant", "content": content})
    return items


def _own_items(
    message: AssistantMessage, own: list[Json], ids: history_repair.CallIds, item_ids: set[str]
) -> list[Json] | None:
    new_ids = [item["id"] for item in own if item.get("id")]
    repeated = len(set(new_ids) - item_ids) < len(new_ids)
    if repeated or sum(item["type"] == "function_call" for item in own) != len(message.calls):
        return None
    item_ids.update(new_ids)
    calls = iter(message.calls)
    return [
        _call_item(next(calls), item, ids) if item["type"] == "function_call" else item
        for item in own
    ]


def _call_item(call: Action, own: Json, ids: history_repair.CallIds) -> Json:
    written = own.get("arguments", "")
    # An escape may stand for a character that cleaning took out of the input.
    sound = isinstance(call.input, dict) and written.strip() and "\\u" not in written
    return {
        **own,
        "type": "function_call",
        "call_id": ids.assign(call, own.get("call_id")),
        "name": history_repair.call_name(call),
        "arguments": written if sound else history_repair.call_arguments(call),
    }


def _is_repeat(call: Json, earlier: Json) -> bool:
    """Whether a call is an earlier one that was sent again, or only now with its arguments."""
    labelled = call.get("id") or call.get("call_id")
    same = all(call.get(key) == earlier.get(key) for key in ("type", "id", "call_id", "name"))
    written = {call.get("arguments", ""), earlier.get("arguments", "")}
    return bool(labelled) and same and len(written - _NO_ARGUMENTS) < 2


class ResponsesExchange(StreamedExchange):
    wire = "responses"
    path = "/responses"

    def __init__(self, model: Model, request: Request, on_part: OnPart) -> None:
        super().__init__(model, request, on_part)
        self.body = body(model, request)
        self._items: list[Json] = []
        self._arguments: dict[str | None, list[str]] = {}

    def read(self, data: str) -> None:
        if data == "[DONE]":  # Some gateways add it, out of habit.
            return
        event = parse(data)
        match event.get("type"):
            case "response.output_text.delta":
                self.content.add(event["delta"])
            case "response.function_call_arguments.delta":
                self._arguments.setdefault(event.get("item_id"), []).append(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reasoning.add(event["delta"])
            case "response.refusal.delta":
                self.end_with("refusal")
                self.content.add(event["delta"])
            case "response.reasoning_summary_part.added" if self.reasoning.pieces:
                self.reasoning.add("\n\n")
            case "response.output_item.added" if self.text.pieces:
                if event["item"]["type"] == "message":
                    self.content.add("\n\n")
            case "response.output_item.done":
                self._add_item(event["item"])
            case "response.completed" | "response.incomplete":
                self._finish(event["response"], event["type"] == "response.incomplete")
            case "response.failed":
                raise from_error(event["response"].get("error"))
            case kind if kind == "error" or event.get("error"):
                raise from_error(event.get("error") or event)

    def _add_item(self, item: Json) -> None:
        if item["type"] == "function_call":
            if not isinstance(written := item.get("arguments") or "", str):
                item["arguments"] = json.dumps(written)
            elif written in _NO_ARGUMENTS and item.get("id") in self._arguments:
                item["arguments"] = join(self._arguments[item.get("id")])
            for place, earlier in enumerate(self._items):
                if _is_repeat(item, earlier):
                    if item.get("arguments", "") not in _NO_ARGUMENTS:
                        self._items[place] = item
                    return
        self._items.append(item)

    def _finish(self, response: Json, incomplete: bool) -> None:
        for item in () if self._items else response.get("output") or ():
            self._add_item(item)
        streamed = self.content.begun
        for item in self._items:
            for part in item.get("content") or () if item["type"] == "message" else ():
                if part.get("refusal"):
                    self.end_with("refusal")
                if not streamed:
                    self.content.add(part.get("text") or part.get("refusal") or "")
        status = response.get("status") or "completed"
        cut_off = any(item.get("status") == "incomplete" for item in self._items)
        if status == "failed":
            raise from_error(response.get("error"))
        if incomplete or cut_off or status == "incomplete":
            self.end_with((response.get("incomplete_details") or {}).get("reason") or "length")
            self.end_with("incomplete")  # Whatever reason it gave, this is no success.
        self.end_with(status)
        self.usage = openai_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        self.finished = True

    def calls(self) -> list[Action]:
        return [
            action(item.get("name"), item.get("arguments", ""))
            for item in self._items
            if item["type"] == "function_call"
        ]

    def native(self) -> Json | None:
        items = list(self._items)
        while items and items[-1]["type"] == "reasoning":  # Refused without the item it led to.
            items.pop()
        reasoning = [item for item in items if item["type"] == "reasoning"]
        if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
            return None  # A bare id would point into storage, which is off.
        return {"items": items} if reasoning or any(item.get("phase") for item in items) else None
