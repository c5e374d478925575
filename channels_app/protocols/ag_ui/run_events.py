"""A turn as the events of one AG-UI run."""

import json
from collections.abc import Iterator
from typing import Any

from django.http import HttpResponse

from agentserve.sdk import events
from agentserve.web.errors import Refusal
from channels_app.protocols.reply_parts import HeldParts, ReplyParts, TextKind, error_text
from channels_app.protocols.turn_events import Ending, Waiting
from channels_app.protocols.turn_stream import frame

_MESSAGES = {"text": "TEXT_MESSAGE", "reasoning": "REASONING_MESSAGE"}


def _event(type: str, **fields: Any) -> str:
    """The client fails on a null in place of an optional field."""
    return frame({"type": type} | {name: v for name, v in fields.items() if v is not None})


class RunEvents(ReplyParts):
    def __init__(self, thread_id: str, run_id: str, held: HeldParts, origin: str) -> None:
        super().__init__(held, origin)
        self.ids = {"threadId": thread_id, "runId": run_id}

    def begin(self) -> Iterator[str]:
        yield _event("RUN_STARTED", **self.ids)

    def without_a_turn(self, refusal: Refusal | None) -> HttpResponse:
        last = self.end(refusal) if refusal else [_event("RUN_FINISHED", **self.ids)]
        return HttpResponse("".join([*self.begin(), *last]), content_type="text/event-stream")

    def start_text(self, kind: TextKind, text_id: str) -> Iterator[str]:
        if kind == "reasoning":
            yield _event("REASONING_START", messageId=text_id)
        role = "assistant" if kind == "text" else "reasoning"
        yield _event(f"{_MESSAGES[kind]}_START", messageId=text_id, role=role)

    def add_text(self, kind: TextKind, text_id: str, delta: str) -> Iterator[str]:
        yield _event(f"{_MESSAGES[kind]}_CONTENT", messageId=text_id, delta=delta)

    def end_text(self, kind: TextKind, text_id: str) -> Iterator[str]:
        yield _event(f"{_MESSAGES[kind]}_END", messageId=text_id)
        if kind == "reasoning":
            yield _event("REASONING_END", messageId=text_id)

    def withdraw(self, message_id: str) -> Iterator[str]:
        yield from super().withdraw(message_id)
        yield _event("CUSTOM", name="message.discarded", value={"messageId": message_id})

    def call_frames(self, call_id: str, tool_name: str, input: Any) -> Iterator[str]:
        named = {"toolCallName": tool_name, "parentMessageId": self.step or None}
        yield _event("TOOL_CALL_START", toolCallId=call_id, **named)
        yield _event("TOOL_CALL_ARGS", toolCallId=call_id, delta=_as_json(input))
        yield _event("TOOL_CALL_END", toolCallId=call_id)

    def result_frames(self, result: events.ActionResult) -> Iterator[str]:
        output = result.output
        if result.is_error:
            output = {"status": result.status, "error": error_text(result)}
        elif output is None:
            output = {"status": result.status}
        yield _event(
            "TOOL_CALL_RESULT",
            messageId=f"result_{result.call_id}",
            toolCallId=result.call_id,
            content=output if isinstance(output, str) else _as_json(output),
            role="tool",
        )

    def end(self, ending: Ending) -> Iterator[str]:
        yield from self.close_all()
        match ending:
            case events.TurnCompleted():
                yield from self.citations(ending)
                yield _event("RUN_FINISHED", **self.ids, result=ending.output)
            case Waiting():
                yield from self.citations(ending.completed) if ending.completed else ()
                yield from self._requests(ending)
            case events.TurnFailed():
                yield _event("RUN_ERROR", message=ending.message, code=ending.code)
            case Refusal():
                yield _event("RUN_ERROR", message=str(ending), code=ending.code)

    def _requests(self, waiting: Waiting) -> Iterator[str]:
        """A client cannot go on before it resolves an interrupt, so it gets only its own."""
        interrupts, to_run, for_others = [], [], []
        for ask in waiting.requests:
            if isinstance(ask, events.QuestionRequested) and (call := ask.client_call):
                yield from self.call(call.call_id, call.tool_name, call.input)
                to_run.append(call.call_id)
            elif isinstance(ask, events.ApprovalRequested) and ask.call_id in waiting.decidable:
                yield from self.call(ask.call_id, ask.tool_name, ask.input)
                interrupts.append(_interrupt(ask))
            else:
                yield from self.in_words(ask)
                for_others += [ask.call_id] if isinstance(ask, events.ApprovalRequested) else []
        if for_others:
            yield _event("CUSTOM", name="approval.waiting", value={"callIds": for_others})
        outcome: dict[str, Any] = {"type": "success", "pendingToolCallIds": to_run}
        if interrupts:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        yield _event("RUN_FINISHED", **self.ids, outcome=outcome)

    def citations(self, completed: events.TurnCompleted) -> Iterator[str]:
        if cited := [each.model_dump(mode="json") for each in completed.citations]:
            value = {"messageId": self.step, "citations": cited}
            yield _event("CUSTOM", name="citations", value=value)


def _interrupt(ask: events.ApprovalRequested) -> dict[str, Any]:
    fields = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    if ask.policy.editable:
        may_change = f"The whole input. These may change: {', '.join(ask.policy.editable)}."
        fields["editedArgs"] = {"type": "object", "description": may_change}
    return {
        "id": ask.call_id,
        "reason": "tool_call",
        "toolCallId": ask.call_id,
        "message": ask.summary or f"Approve the call of {ask.tool_name}?",
        "expiresAt": ask.expires_at.isoformat(),
        "responseSchema": {"type": "object", "properties": fields, "required": ["approved"]},
        "metadata": {"editable": ask.policy.editable},
    }


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
