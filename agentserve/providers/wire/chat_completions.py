"""Chat Completions, as compatible servers speak it: llama.cpp, Ollama, vLLM, OpenRouter, Gemini."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from agentserve.providers import history_repair
from agentserve.providers.failures import from_error
from agentserve.providers.request_memo import rendered
from agentserve.providers.types import (
    AssistantMessage,
    Message,
    OnPart,
    Quirks,
    Request,
    ToolResult,
    UserMessage,
)
from agentserve.providers.wire.exchange import (
    Json,
    StreamedExchange,
    action,
    openai_usage,
    parse,
    with_params,
)
from agentserve.providers.wire.file_blocks import chat_content, with_result_files_apart
from agentserve.providers.wire.output_schema import openai_format, openai_instructions
from agentserve.providers.wire.streamed_calls import StreamedCalls
from agentserve.sdk.agent import Model
from agentserve.sdk.events import Action
from agentserve.sdk.tools.arguments import join

# Gemini's documented stand-in for the signature of a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class _Messages:
    def __init__(self, model: Model, request: Request) -> None:
        self._request = replace(request, messages=())
        self._origin = history_repair.origin(ChatExchange.wire, model.base_url)
        self._ids = history_repair.CallIds(short=request.quirks.short_ids)
        self._prompt = ""
        self.items: list[Json] = []
        if (instructions := openai_instructions(request)).strip():
            self.items.append({"role": "system", "content": instructions})

    def extend(self, messages: Iterator[Message]) -> None:
        history, is_strict = with_result_files_apart(messages), self._request.quirks.strict_roles
        self.items += map(self._item, history_repair.alternating(history) if is_strict else history)

    def _item(self, message: Message) -> Json:
        if isinstance(message, UserMessage):
            return {"role": "user", "content": chat_content(message.text, message.files)}
        if isinstance(message, ToolResult):
            text = history_repair.result_text(message)
            return {"role": "tool", "tool_call_id": self._ids[message.call_id], "content": text}
        native = history_repair.own_native(message, self._origin)
        item = _assistant(message, native, self._ids, self._request.quirks)
        if "prompt" in native:
            self._prompt = self._prompt or history_repair.prompt_mark(self._request)
            if native["prompt"] != self._prompt:
                del item["reasoning_details"]
        return item


def body(model: Model, request: Request) -> Json:
    messages, quirks = rendered(_Messages, model, request).items, request.quirks
    result: Json = {
        "model": model.name or model.provider,  # `local:` needs no name, but its server wants one.
        "messages": list(messages),
        "stream": True,
    }
    if quirks.stream_options:
        result["stream_options"] = {"include_usage": True}
    if request.tools:
        result["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                },
            }
            for tool in request.tools
        ]
    if request.output_schema is not None and quirks.output == "json":
        result["response_format"] = {"type": "json_object"}
    elif request.output_schema is not None and quirks.output == "schema":
        schema = openai_format(request.output_schema)
        result["response_format"] = {"type": "json_schema", "json_schema": schema}
    return with_params(result, model, ("messages",))


def _assistant(
    message: AssistantMessage, native: Json, ids: history_repair.CallIds, quirks: Quirks
) -> Json:
    result = {"role": "assistant", "content": message.text or None, **native.get("fields", {})}
    if quirks.least_reasoning is not None and not result.get("reasoning_content"):
        result["reasoning_content"] = quirks.least_reasoning
    if message.calls:
        extras = native.get("calls", ())
        if len(extras) != len(message.calls):
            extras = [{}] * len(message.calls)
        result["tool_calls"] = [
            {
                **extra,
                "id": ids.assign(call, extra.get("id")),
                "type": "function",
                "function": {
                    "name": history_repair.call_name(call),
                    "arguments": history_repair.call_arguments(call),
                },
            }
            for call, extra in zip(message.calls, extras, strict=True)
        ]
        if quirks.signed_calls:
            result["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return result


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text", "") for part in content)
    return content or ""


class ChatExchange(StreamedExchange):
    wire = "chat"
    path = "/chat/completions"

    def __init__(self, model: Model, request: Request, on_part: OnPart) -> None:
        super().__init__(model, request, on_part)
        self.body = body(model, request)
        self._calls = StreamedCalls([tool.name for tool in request.tools])
        self._fields: Json = {}
        self._reasoning_field = ""

    def read(self, data: str) -> None:
        if data == "[DONE]":
            self.finished = self.finished or self._looks_whole()
            return
        chunk = parse(data)
        if error := chunk.get("error"):
            raise from_error(error)
        if usage := chunk.get("usage"):
            self.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        if not (choices := chunk.get("choices")):
            return
        choice = choices[0]
        if delta := choice.get("delta"):
            if len(delta) > 1 or "content" not in delta:
                self._read_beyond_text(delta)
            if isinstance(content := delta.get("content"), list):
                self._read_parts(content)
            elif content:
                self.content.add(content)
        if reason := choice.get("finish_reason"):
            if error := choice.get("error"):
                raise from_error(error)
            # Only the usage can follow, and a retry for that would pay for the reply twice.
            self.finished = True
            self.end_with(reason)

    def _looks_whole(self) -> bool:
        """Some servers give no finish reason, and others end a broken stream with `[DONE]`."""
        if calls := list(self._calls.whole()):
            return not any(call.blank for call, _ in calls)
        return bool(self.text.pieces)

    def _read_parts(self, parts: list[Any]) -> None:
        for part in parts:
            kind = "text" if isinstance(part, str) else part.get("type")
            if kind in ("thinking", "reasoning"):
                self.reasoning.add(_text_of(part.get(kind) or part.get("summary") or [part]))
            elif kind == "refusal":
                self._read_beyond_text(part)
            else:
                self.content.add(_text_of([part]))

    def _read_beyond_text(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if text := delta.get(name):
                self._reasoning_field = name
                self.reasoning.add(_text_of(text))
                break
        if delta.get("reasoning_content") == "":  # DeepSeek wants it back all the same.
            self._fields["reasoning_content"] = ""
        if refusal := delta.get("refusal"):
            self.end_with("refusal")
            self.content.add(refusal)
        if extra := delta.get("extra_content"):
            self._fields["extra_content"] = extra
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._calls.add(call)

    def _read_detail(self, detail: Json) -> None:
        """Put together OpenRouter's signed reasoning, which it streams in fragments."""
        details = self._fields.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        text = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if text and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            so_far = join([last.get(text) or "", detail.get(text) or ""])
            last |= {key: value for key, value in detail.items() if value} | {text: so_far}
        else:
            details.append(detail)

    def calls(self) -> list[Action]:
        return [action(call.name, arguments) for call, arguments in self._calls.whole()]

    def native(self) -> Json | None:
        if self._reasoning_field:
            self._fields[self._reasoning_field] = self.reasoning.finish()
        streamed = [call for call, _ in self._calls.whole()]
        if not self._fields and not any(call.extra for call in streamed):
            return None
        calls = [{"id": call.id, **call.extra} for call in streamed]
        native: Json = {"fields": self._fields, "calls": calls}
        if any(detail.get("signature") for detail in self._fields.get("reasoning_details", ())):
            native["prompt"] = history_repair.prompt_mark(self.request)
        return native
