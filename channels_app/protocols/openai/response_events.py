"""A turn as a response. The same log gives the same numbered events, so a stream can be resumed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpResponse, JsonResponse

from agentserve.sdk import events
from agentserve.web.errors import Refusal
from channels_app.protocols import notes
from channels_app.protocols.openai.errors import error_of, error_response
from channels_app.protocols.turn_events import Ending, Waiting
from channels_app.protocols.turn_stream import Translator, frame

Json = dict[str, Any]
Frames = Iterator[str]

APPROVAL_PREFIX = "mcpr_"


@dataclass
class ResponseEvents(Translator):
    head: Json
    """The response's fields that do not change."""
    origin: str
    is_json: bool
    """The answer may fail its check and be written again, so only the checked one is sent."""
    shows_usage: bool
    inputs: dict[str, Any]
    """By call id, beginning with those of calls that an earlier response asked approval for."""
    starting_after: int = -1
    raises: bool = False
    """A failed turn is an HTTP error, as for a caller who has just waited for it."""
    _items: dict[str, Json] = field(default_factory=dict)
    _deltas: dict[str, list[str]] = field(default_factory=dict)  # Of the open messages.
    _decided: set[str] = field(default_factory=set)
    _usage: events.Usage = field(default_factory=events.Usage)
    _sequence: int = -1

    def begin(self) -> Frames:
        for kind in ("created", "in_progress"):
            yield self._frame(kind, response=self._response("in_progress"))

    def event(self, data: events.EventData) -> Frames:
        match data:
            case events.MessageAppended() if not self.is_json:
                yield from self._append(data.message_id, data.delta)
            case (
                events.MessageCompleted()
                | events.SubagentCompleted()
                | events.CompactionCompleted()
            ):
                self._usage += data.usage
                yield from self._close_messages("completed")
            case events.MessageDiscarded() if data.message_id in self._deltas:
                self._deltas[data.message_id].clear()
                yield from self._close_messages("incomplete")
            case events.ActionsRequested():
                self.inputs |= {action.call_id: action.input for action in data.actions}
            case events.MessageReceived(after_approval=events.Action() as action):
                self.inputs[action.call_id] = action.input
                self._decided.add(action.call_id)
            case events.ApprovalRequested() if not data.policy.wait:
                yield from self._ask_approval(data)
            case events.ApprovalResolved():
                self._decided.add(data.call_id)
                if data.input is not None:
                    self.inputs[data.call_id] = data.input
            case events.ActionStarted():
                yield from self._start_call(data.call_id, data.tool_name)
            case events.ActionResult():
                yield from self._end_call(data)
            case _ if not self.is_json and (note := notes.note_for(data, self.origin)):
                yield from self._say(f"\n\n{note}\n\n")

    def end(self, ending: Ending) -> Frames:
        if isinstance(ending, Refusal):
            # The response goes on, so this takes no number. The clients raise for `error`.
            error = error_of(ending)
            yield frame({**error, "type": "error", "error": error}, "error")
            return
        yield from self._last_items(ending)
        response = self._ended(ending)
        kind = "completed" if response["status"] == "completed" else "failed"
        yield self._frame(kind, response=response)

    def whole(self, ending: Ending | None) -> HttpResponse:
        if ending is None:
            return JsonResponse(self._response("in_progress"))
        if isinstance(ending, Refusal) or (self.raises and isinstance(ending, events.TurnFailed)):
            return error_response(ending)
        list(self._last_items(ending))
        return JsonResponse(self._ended(ending))

    def refused(self, refusal: Refusal) -> HttpResponse:
        return error_response(refusal)

    def _last_items(self, ending: events.TurnCompleted | events.TurnFailed | Waiting) -> Frames:
        yield from self._close_messages("incomplete")
        if isinstance(ending, events.TurnCompleted):
            sources = [f"\n\n{each}" for each in notes.sources_in_words(ending)]
            for text in [ending.result] if self.is_json else sources:
                yield from self._say(text)
        for ask in ending.requests if isinstance(ending, Waiting) else ():
            if isinstance(ask, events.ApprovalRequested):
                yield from self._ask_approval(ask)
            elif self.is_json:  # The client would parse any text as the answer.
                part = {"type": "refusal", "refusal": notes.request_in_words(ask)}
                yield from self._add_whole(self._message(f"msg_{ask.call_id}", "completed", part))
            else:
                yield from self._say("\n\n" * bool(self._items) + notes.request_in_words(ask))

    def _ended(self, ending: events.TurnCompleted | events.TurnFailed | Waiting) -> Json:
        response = self._response("completed")
        if isinstance(ending, events.TurnFailed):
            response["status"] = "cancelled" if ending.code == "interrupted" else "failed"
            response["error"] = {"code": ending.code, "message": ending.message}
        if self.shows_usage:
            response["usage"] = {
                "input_tokens": self._usage.input_tokens,
                "output_tokens": self._usage.output_tokens,
                "total_tokens": self._usage.input_tokens + self._usage.output_tokens,
                "input_tokens_details": {"cached_tokens": self._usage.cache_read_tokens},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
        return response

    def _response(self, status: str) -> Json:
        for item_id, deltas in self._deltas.items():
            self._items[item_id]["content"] = [_text_part("".join(deltas))]
        return self.head | {"status": status, "output": list(self._items.values())}

    def _say(self, text: str) -> Frames:
        yield from self._append(f"msg_{self.head['id'][5:60]}_{self._sequence}", text)
        yield from self._close_messages("completed")

    def _append(self, item_id: str, delta: str) -> Frames:
        if item_id not in self._items:
            self._deltas[item_id] = []
            yield self._add(self._message(item_id, "in_progress"))
            yield self._of_part("content_part.added", item_id, part=_text_part(""))
        self._deltas[item_id].append(delta)
        yield self._of_part("output_text.delta", item_id, delta=delta, logprobs=[])

    def _close_messages(self, status: str) -> Frames:
        while self._deltas:
            item_id, deltas = self._deltas.popitem()
            part = _text_part("".join(deltas))
            yield self._of_part("output_text.done", item_id, text=part["text"], logprobs=[])
            yield self._of_part("content_part.done", item_id, part=part)
            yield self._finish(item_id, status=status, content=[part] if deltas else [])

    def _ask_approval(self, ask: events.ApprovalRequested) -> Frames:
        item = self._call(APPROVAL_PREFIX + ask.call_id, ask.tool_name, ask.input)
        yield from self._add_whole(item | {"type": "mcp_approval_request"})

    def _start_call(self, call_id: str, name: str) -> Frames:
        if (item_id := f"mcp_{call_id}") not in self._items:
            item = self._call(item_id, name, self.inputs.get(call_id))
            request = APPROVAL_PREFIX + call_id if call_id in self._decided else None
            item |= {"type": "mcp_call", "status": "in_progress", "approval_request_id": request}
            yield self._add(item)

    def _end_call(self, result: events.ActionResult) -> Frames:
        yield from self._start_call(result.call_id, result.tool_name)
        item_id, output = f"mcp_{result.call_id}", result.output
        text = output if output is None or isinstance(output, str) else json.dumps(output)
        if result.status == "completed" and not result.is_error:
            yield self._finish(item_id, status="completed", output=text, error=None)
        else:
            yield self._finish(item_id, status="failed", output=None, error=text or result.status)

    def _call(self, item_id: str, name: str, input: Any) -> Json:
        arguments = json.dumps({} if input is None else input)
        label = self.head["model"]
        return {"id": item_id, "name": name, "server_label": label, "arguments": arguments}

    def _message(self, item_id: str, status: str, *content: Json) -> Json:
        fixed = {"type": "message", "role": "assistant"}
        return fixed | {"id": item_id, "status": status, "content": list(content)}

    def _add_whole(self, item: Json) -> Frames:
        yield self._add(item)
        yield self._finish(item["id"])

    def _add(self, item: Json) -> str:
        self._items[item["id"]] = item
        return self._frame("output_item.added", output_index=len(self._items) - 1, item=item)

    def _finish(self, item_id: str, **fields: Any) -> str:
        self._items[item_id] |= fields
        place = list(self._items).index(item_id)
        return self._frame("output_item.done", output_index=place, item=self._items[item_id])

    def _of_part(self, kind: str, item_id: str, **fields: Any) -> str:
        place = list(self._items).index(item_id)
        return self._frame(kind, item_id=item_id, output_index=place, content_index=0, **fields)

    def _frame(self, kind: str, **fields: Any) -> str:
        self._sequence += 1
        if self._sequence <= self.starting_after:
            return ""
        name = f"response.{kind}"
        return frame({"type": name, "sequence_number": self._sequence, **fields}, name)


def _text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
