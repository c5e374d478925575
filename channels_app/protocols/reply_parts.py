"""A turn as texts and tool calls with ids, for clients that keep a reply in such parts.

A client says which parts it holds, and is sent only the rest. So going on after an approval and
catching up after a lost connection are the same reading of the log, and neither needs a cursor.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from agentserve.sdk import events
from channels_app.protocols.notes import WITHDRAWN, note_for, request_in_words
from channels_app.protocols.turn_stream import Translator
from sessions.history.turn_state import Ask

NOTE = "note_"
"""Starts the id of a text that the server wrote, and not the model."""

TextKind = Literal["text", "reasoning"]

_NOT_COMPLETED = {"denied": "The call was not approved.", "failed": "The call failed."}


@dataclass
class HeldParts:
    """What a client says that it has. That only shortens what it is sent."""

    chars: Counter[str] = field(default_factory=Counter)
    """How much of each text, by its id."""
    calls: set[str] = field(default_factory=set)
    results: set[str] = field(default_factory=set)
    links: set[str] = field(default_factory=set)
    """The addresses of files, and the ids of sources."""

    @property
    def mentioned(self) -> list[str]:
        """The calls that it has as parts or in words. Other notes' ids are among them."""
        noted = (each.removeprefix(NOTE) for each in self.chars if each.startswith(NOTE))
        return [each for each in (*noted, *self.calls) if each]

    @property
    def unsettled(self) -> list[str]:
        return [each for each in self.mentioned if each not in self.results]


def is_models_own(text_id: str, text: str) -> bool:
    """Whether a client's copy of a text belongs to the reply, as the log has that."""
    return not (text_id.startswith(NOTE) or text.endswith(WITHDRAWN))


def error_text(result: events.ActionResult) -> str:
    """An end user is not sent the error itself."""
    if isinstance(result.output, str) and result.output:
        return result.output
    return _NOT_COMPLETED.get(result.status, "The call was cut short, and may have had its effect.")


class ReplyParts(Translator, ABC):
    """A call is shown once it starts, ends or can be decided, so no client waits on it in vain."""

    def __init__(self, held: HeldParts, origin: str) -> None:
        self.held, self.origin = held, origin
        self.step = ""  # The id of the model's latest message.
        self.asked: set[str] = set()  # The requests for approval that this reading has passed.
        self._read: Counter[str] = Counter()
        self._open: tuple[TextKind, str] | None = None
        self._actions: dict[str, events.Action] = {}
        self._questions: set[str] = set()
        self._to_confirm: set[str] = set()
        self._decisions: dict[str, events.ApprovalResolved] = {}

    @abstractmethod
    def start_text(self, kind: TextKind, text_id: str) -> Iterable[str]: ...

    @abstractmethod
    def add_text(self, kind: TextKind, text_id: str, delta: str) -> Iterable[str]: ...

    @abstractmethod
    def end_text(self, kind: TextKind, text_id: str) -> Iterable[str]: ...

    @abstractmethod
    def call_frames(self, call_id: str, tool_name: str, input: Any) -> Iterable[str]: ...

    @abstractmethod
    def result_frames(self, result: events.ActionResult) -> Iterable[str]: ...

    @abstractmethod
    def citations(self, completed: events.TurnCompleted) -> Iterable[str]: ...

    def to_confirm(self) -> Collection[str]:
        return self._to_confirm

    def event(self, data: events.EventData) -> Iterator[str]:
        """A turn's ending comes this way if the reply goes on with another turn."""
        match data:
            case events.MessageAppended():
                self.step = data.message_id
                yield from self._write("text", data.message_id, data.delta)
            case events.ReasoningAppended():
                self.step = data.message_id
                yield from self._write("reasoning", f"{data.message_id}-reasoning", data.delta)
            case events.MessageDiscarded():
                yield from self.withdraw(data.message_id)
            case events.MessageCompleted():
                self.step = data.message_id
                if not self._read[data.message_id]:
                    yield from self._write("text", data.message_id, data.text)
                yield from self.close()
            case events.ActionsRequested():
                self._actions |= {action.call_id: action for action in data.actions}
            case events.ActionStarted():
                yield from self.call(data.call_id, data.tool_name)
            case events.ActionResult() if data.call_id not in self._questions:
                yield from self._result(data)
            case events.ApprovalRequested():
                self.asked.add(data.call_id)
                if not data.policy.wait and data.policy.by == "user":
                    self._to_confirm.add(data.call_id)
                elif not data.policy.wait:
                    yield from self.in_words(data)
            case events.ApprovalResolved():
                self._decisions[data.call_id] = data
            case events.QuestionRequested() | events.QuestionAnswered():
                self._questions.add(data.call_id)
            case events.FileCreated():
                yield from self.file(data)
            case events.FileUnreadable():
                yield from self.note(data.file_id, note_for(data, self.origin))
            case events.TurnCompleted():
                yield from self.citations(data)
            case events.TurnFailed():
                yield from self.note(f"{self.step}-failed", f"[{data.message}]")

    def withdraw(self, message_id: str) -> Iterator[str]:
        if self._read[message_id]:
            yield from self._write("text", message_id, f"\n\n{WITHDRAWN}")
        yield from self.close()

    def file(self, made: events.FileCreated) -> Iterator[str]:
        yield from self.note(made.id, note_for(made, self.origin))

    def note(self, about: str, text: str) -> Iterator[str]:
        if not self.held.chars[text_id := NOTE + about]:
            yield from self._write("text", text_id, text)
            yield from self.close()
            self.held.chars[text_id] = len(text)

    def in_words(self, ask: Ask) -> Iterator[str]:
        yield from self.note(ask.call_id, request_in_words(ask))

    def call(self, call_id: str, tool_name: str, input: Any = None) -> Iterator[str]:
        if call_id not in self.held.calls:
            self.held.calls.add(call_id)
            if input is None and call_id in self._actions:
                input = self._actions[call_id].input
            yield from self.close()
            yield from self.call_frames(call_id, tool_name, {} if input is None else input)

    def close(self) -> Iterator[str]:
        if self._open:
            yield from self.end_text(*self._open)
            self._open = None

    def close_all(self) -> Iterator[str]:
        """A subagent's call has its result in another log, so its decision stands in for that."""
        yield from self.close()
        for call_id, resolved in self._decisions.items():
            if call_id in self.held.calls and call_id not in self._actions:
                approved = resolved.decision == "approve"
                yield from self._result(
                    events.ActionResult(
                        call_id=call_id,
                        tool_name=resolved.tool_name,
                        status="completed" if approved else "denied",
                        is_error=not approved,
                        output={"status": "approved"} if approved else None,
                    )
                )

    def _result(self, result: events.ActionResult) -> Iterator[str]:
        if result.call_id not in self.held.results:
            self.held.results.add(result.call_id)
            yield from self.call(result.call_id, result.tool_name)
            yield from self.result_frames(result)

    def _write(self, kind: TextKind, text_id: str, text: str) -> Iterator[str]:
        new = text[max(self.held.chars[text_id] - self._read[text_id], 0) :]
        self._read[text_id] += len(text)
        if not new:
            return
        if self._open != (kind, text_id):
            yield from self.close()
            yield from self.start_text(kind, text_id)
            self._open = kind, text_id
        yield from self.add_text(kind, text_id, new)
