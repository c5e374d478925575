"""A turn as a chat completion. It has no `tool_calls`, since a client would run them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpResponse, JsonResponse

from agentserve.sdk import events
from agentserve.web.errors import Refusal
from channels_app.protocols import notes
from channels_app.protocols.openai.errors import error_of, error_response
from channels_app.protocols.turn_events import Ending, Waiting
from channels_app.protocols.turn_stream import Translator, frame


@dataclass
class CompletionChunks(Translator):
    id: str
    model: str
    origin: str
    shows_usage: bool
    is_json: bool
    """The answer may fail its check and be written again, so only the checked one is sent."""
    is_parsed: bool
    """The client asked for JSON and will parse `content`, so words go in `refusal`."""
    created: int = field(default_factory=lambda: int(time.time()))
    _usage: events.Usage = field(default_factory=events.Usage)
    _notes: list[str] = field(default_factory=list)
    _last_text: str = ""
    _paragraph: str = ""  # The id of the message that was streamed last.

    def begin(self) -> Iterable[str]:
        return [self._chunk({"role": "assistant", "content": ""})]

    def event(self, data: events.EventData) -> Iterator[str]:
        match data:
            case events.MessageCompleted():
                self._usage += data.usage
                self._last_text = data.text
            case events.ReasoningAppended():
                yield self._chunk({"reasoning_content": data.delta})
            case _ if self.is_json:
                pass
            case events.MessageAppended():
                yield self._text(data.message_id, data.delta)
            case events.MessageDiscarded() if data.message_id == self._paragraph:
                yield self._text("note", notes.WITHDRAWN)
            case events.ApprovalRequested() if not data.policy.wait:
                self._notes.append(notes.request_in_words(data))
            case _ if note := notes.note_for(data, self.origin):
                self._notes.append(note)

    def end(self, ending: Ending) -> Iterator[str]:
        if isinstance(ending, Refusal | events.TurnFailed):
            yield frame({"error": error_of(ending)})
            return
        if self.is_json:
            yield self._chunk(self._message(ending))
        elif closing := self._closing(ending):
            yield self._text("closing", "\n\n".join(closing))
        yield self._chunk({}, "stop")
        if self.shows_usage:
            yield frame(self._head("chat.completion.chunk") | {"choices": [], **self._used(ending)})
        yield "data: [DONE]\n\n"

    def whole(self, ending: Ending | None) -> HttpResponse:
        assert ending is not None  # A completion is always waited for.
        if isinstance(ending, Refusal | events.TurnFailed):
            return error_response(ending)
        message = {"role": "assistant", "content": None, "refusal": None} | self._message(ending)
        choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
        usage = self._used(ending) if self.shows_usage else {}
        return JsonResponse(self._head("chat.completion") | {"choices": [choice], **usage})

    def refused(self, refusal: Refusal) -> HttpResponse:
        return error_response(refusal)

    def _message(self, ending: events.TurnCompleted | Waiting) -> dict[str, Any]:
        if isinstance(ending, Waiting):
            text = "\n\n".join(filter(None, [self._last_text, *self._closing(ending)]))
            return {"refusal" if self.is_parsed else "content": text}
        closing = () if self.is_json else self._closing(ending)
        return {"content": "\n\n".join(filter(None, [ending.result, *closing]))}

    def _closing(self, ending: events.TurnCompleted | Waiting) -> list[str]:
        if isinstance(ending, Waiting):
            return [*self._notes, *map(notes.request_in_words, ending.requests)]
        return [*self._notes, *notes.sources_in_words(ending)]

    def _text(self, paragraph: str, text: str) -> str:
        gap = "\n\n" if self._paragraph not in ("", paragraph) else ""
        self._paragraph = paragraph
        return self._chunk({"content": gap + text})

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return frame(self._head("chat.completion.chunk") | {"choices": [choice]})

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self.id, "object": kind, "created": self.created, "model": self.model}

    def _used(self, ending: events.TurnCompleted | Waiting) -> dict[str, Any]:
        usage = self._usage if isinstance(ending, Waiting) else ending.usage
        counts = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        }
        return {"usage": counts}
