"""Adds a turn's messages to its spans, for agents that have opted in."""

import json
from collections.abc import Sequence
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.providers.types import AssistantMessage, Message, ToolResult, UserMessage
from agentserve.sdk import events
from agentserve.telemetry.spans import SpanData
from sessions.history.messages import History
from sessions.history.prompts import stored_prompt
from sessions.log.records import Record, read_records

# A collector refuses a batch that is too large, and with it the spans of other turns.
MAX_TEXT_CHARS = 8_000
MAX_MESSAGES_CHARS = 32_000

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_FINISH_REASONS = {"refusal": "content_filter"}


def add_content(turn: SpanData, records: Sequence[Record]) -> None:
    parsed = [(record, record.parse()) for record in records]
    said = [UserMessage(d.text) for _, d in parsed if isinstance(d, events.MessageReceived)]
    turn.attributes[_INPUT] = _messages(said)
    # A reply's calls are the event after it.
    calls = {r.index - 1: d.actions for r, d in parsed if isinstance(d, events.ActionsRequested)}
    inputs = {action.call_id: action.input for actions in calls.values() for action in actions}
    late = (d.after_approval for _, d in parsed if isinstance(d, events.MessageReceived))
    inputs |= {action.call_id: action.input for action in late if action}
    asked = _Asked(turn.last.session_id)
    for step in [*turn.children, turn]:
        match data := step.last.parse():
            case events.MessageCompleted():
                reply = AssistantMessage(data.text, calls.get(step.last.index, ()))
                step.attributes |= asked.before(step.last)
                step.attributes[_OUTPUT] = _answer(reply, data.finish_reason)
            case events.CompactionCompleted():
                step.attributes[_OUTPUT] = _answer(AssistantMessage(data.summary), "stop")
            case events.ActionResult():
                step.attributes["gen_ai.tool.call.arguments"] = _text(inputs[data.call_id])
                step.attributes["gen_ai.tool.call.result"] = _text(data.output)
            case events.TurnCompleted():
                step.attributes[_OUTPUT] = _answer(AssistantMessage(data.result), "stop")
            case events.TurnFailed():
                step.attributes["agentserve.failure.message"] = _text(data.message)


class _Asked:
    """What the model was sent for each reply of a turn, from one pass over the log."""

    def __init__(self, session_id: str) -> None:
        self.session_id, self.history = session_id, History()
        self.instructions: dict[str, str] = {}

    def before(self, reply: Record) -> dict[str, str]:
        if not self.history.next_index:
            self.history = History.from_checkpoint(self.session_id, 0, reply.index) or self.history
        self.history.extend(read_records(self.session_id, self.history.next_index, reply.index))
        self.history.withhold(reply.parse_private().get("withheld"))
        digest = reply.parse_private()["prompt"]
        if digest not in self.instructions:
            text = stored_prompt(digest).request.instructions
            self.instructions[digest] = _json(_text_parts(text))
        return {
            "gen_ai.system_instructions": self.instructions[digest],
            _INPUT: _messages(self.history.messages),
        }


def _messages(messages: Sequence[Message]) -> str:
    """The latest that fit, and always the last."""
    kept: list[str] = []
    remaining = MAX_MESSAGES_CHARS
    for message in reversed(messages):
        text = _json(_message(message))
        remaining -= len(text)
        if kept and remaining < 0:
            break
        kept.append(text)
    return f"[{','.join(reversed(kept))}]"


def _answer(reply: AssistantMessage, reason: str) -> str:
    return _json([_message(reply) | {"finish_reason": _FINISH_REASONS.get(reason, reason)}])


def _message(message: Message) -> dict[str, Any]:
    if isinstance(message, ToolResult):
        part = {"type": "tool_call_response", "id": message.call_id}
        return {"role": "tool", "parts": [part | {"response": _text(message.text)}]}
    if isinstance(message, UserMessage):
        return {"role": "user", "parts": _text_parts(message.text)}
    calls = [
        {
            "type": "tool_call",
            "id": call.call_id,
            "name": _text(call.tool_name),
            "arguments": _fitted(call.input, MAX_MESSAGES_CHARS // max(len(message.calls), 4)),
        }
        for call in message.calls
    ]
    return {"role": "assistant", "parts": [*_text_parts(message.text), *calls]}


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "content": _text(text)}] if text else []


def _fitted(value: Any, most: int) -> Any:
    """Mask a value, and make it the start of its text if that is too long.

    The log has what the model wrote unmasked. Masking comes first, or a cut could split a secret.
    """
    value = mask(value)
    text = value if isinstance(value, str) else _json(value)
    return value if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


def _text(value: Any) -> str:
    value = _fitted(value, MAX_TEXT_CHARS)
    return value if isinstance(value, str) else _json(value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
