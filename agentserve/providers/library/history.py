"""Turns a history into pydantic-ai's messages, and keeps a reply's signed parts for the next."""

import base64
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as ai

from agentserve.providers import history_repair
from agentserve.providers.types import AssistantMessage, ModelFile, Request, UserMessage
from agentserve.sdk.events import Action


def messages(request: Request, instructions: str, origin: str) -> list[ai.ModelMessage]:
    result: list[ai.ModelMessage] = []
    waiting: list[ai.ModelRequestPart] = []
    ids = history_repair.CallIds()
    names: dict[str, str] = {}
    prompt = history_repair.prompt_mark(request)
    if instructions.strip():
        waiting.append(ai.SystemPromptPart(instructions))
    for message in history_repair.acceptable(request.messages):
        if isinstance(message, AssistantMessage):
            native = history_repair.own_native(message, origin)
            own = native.get("response") if native.get("prompt", prompt) == prompt else None
            result += [ai.ModelRequest(waiting), _response(message, own, ids)]
            names |= {call.call_id: history_repair.call_name(call) for call in message.calls}
            waiting = []
            continue
        with_files: list[ai.UserContent] = [message.text, *map(_file, message.files)]
        content = with_files if message.files else message.text
        if isinstance(message, UserMessage):
            waiting.append(ai.UserPromptPart(content))
        else:
            name, call_id = names[message.call_id], ids[message.call_id]
            part = ai.ToolReturnPart(name, content, call_id)
            waiting.append(replace(part, outcome="failed") if message.is_error else part)
    return [*result, ai.ModelRequest(waiting)]


def signed(response: ai.ModelResponse) -> dict[str, Any] | None:
    """Return the response as JSON, if it holds more than text and calls that must go back."""
    marks = (getattr(part, "signature", None) or part.provider_details for part in response.parts)
    if not any(marks):
        return None
    (stored,) = ai.ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
    return {name: stored[name] for name in stored if name not in ("usage", "provider_details")}


def _file(file: ModelFile) -> ai.BinaryContent:
    return ai.BinaryContent(base64.b64decode(file.base64), media_type=file.media_type)


def _response(
    message: AssistantMessage, stored: dict[str, Any] | None, ids: history_repair.CallIds
) -> ai.ModelResponse:
    (own,) = ai.ModelMessagesTypeAdapter.validate_python([stored]) if stored else (None,)
    if isinstance(own, ai.ModelResponse) and len(own.tool_calls) == len(message.calls):
        calls = iter(message.calls)
        own.parts = [
            _call(next(calls), part, ids) if isinstance(part, ai.ToolCallPart) else part
            for part in own.parts
            if not isinstance(part, ai.TextPart) or part.content.strip() or part.provider_details
        ]
        return own
    text = [ai.TextPart(message.text)] if message.text else []
    return ai.ModelResponse([*text, *(_call(call, None, ids) for call in message.calls)])


def _call(
    call: Action, own: ai.ToolCallPart | None, ids: history_repair.CallIds
) -> ai.ToolCallPart:
    name, arguments = history_repair.call_name(call), history_repair.call_object(call)
    call_id = ids.assign(call, own.tool_call_id if own else None)
    part = own or ai.ToolCallPart(name)
    return replace(part, tool_name=name, args=arguments, tool_call_id=call_id)
