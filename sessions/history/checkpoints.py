"""The private part of `compaction.completed`, from which a history can start without the past."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from agentserve.providers.context_window.cuts import HistorySummary
from agentserve.providers.types import AssistantMessage, Message, ModelFile, ToolResult, UserMessage
from agentserve.sdk.events import Action, CompactionCompleted
from sessions.log.records import Record, read_records
from sessions.models import Event


@dataclass(frozen=True, slots=True)
class Checkpoint:
    request: str
    quoted: int
    kept: list[Message]
    indexes: list[int]  # The event at which each kept message joined the conversation.
    # The log had `seen` events when these were true. Others may land before the compaction's own.
    seen: int
    open_turns: dict[str, int]  # The index of each one's first event.
    # The arguments with which the summariser's request can be rebuilt, if one was answered.
    asked: dict[str, int] | None
    had_files: bool = False

    @classmethod
    def of(cls, record: Record) -> Self:
        private = record.parse_private()
        private["kept"] = [_load(message) for message in private["kept"]]
        return cls(**{name: private[name] for name in cls.__slots__ if name in private})

    def private(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return fields | {"kept": [_dump(message) for message in self.kept]}

    def compacted(self, summary: str) -> HistorySummary:
        return HistorySummary(summary, self.request, self.quoted)


def last_checkpoint(session_id: str, start: int, end: int) -> Checkpoint | None:
    """Find the last one from `start` up to `end`. The database searches backwards from `end`."""
    found = Event.objects.filter(
        session_id=session_id, type=CompactionCompleted.type, index__gte=start, index__lt=end
    )
    for index in found.order_by("-index").values_list("index", flat=True)[:1]:
        return next(map(Checkpoint.of, read_records(session_id, index, index + 1)), None)
    return None


def _dump(message: Message) -> dict[str, Any]:
    if isinstance(message, AssistantMessage):
        return {"text": message.text, "calls": [call.model_dump() for call in message.calls]}
    return asdict(message)


def _load(fields: dict[str, Any]) -> Message:
    if "calls" in fields:
        return AssistantMessage(fields["text"], [Action(**call) for call in fields["calls"]] or ())
    fields["files"] = tuple(ModelFile(**file) for file in fields.get("files", ()))
    return ToolResult(**fields) if "call_id" in fields else UserMessage(**fields)
