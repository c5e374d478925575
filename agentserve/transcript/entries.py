"""The entries of a transcript. The playground has a template for each `kind`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar

from agentserve.sdk import events

PAST_TENSE = {"approve": "approved", "deny": "denied", "expire": "expired", "cancel": "cancelled"}


@dataclass
class Turn:
    id: str | None
    first_index: int
    began: datetime
    latest: datetime
    version: float = 0
    started: datetime | None = None
    completed: events.TurnCompleted | None = None
    failed: events.TurnFailed | None = None
    message: "Message | None" = field(default=None, repr=False, compare=False)

    @property
    def over(self) -> bool:
        return bool(self.completed or self.failed)

    @property
    def milliseconds(self) -> float:
        return (self.latest - self.began).total_seconds() * 1000


@dataclass(kw_only=True)
class Entry:
    kind: ClassVar[str]

    turn: Turn
    index: int
    at: datetime
    place: int = 0
    """Tells apart the entries that one event makes."""
    version: int = 0
    """The index of the last event that changed it."""
    ended: datetime | None = None

    @property
    def key(self) -> str:
        """Sorts as text into an order in which a turn's steps follow its message."""
        return f"e{self.turn.first_index:010}-{self.index:010}-{self.place:05}"


@dataclass(kw_only=True)
class Message(Entry):
    kind = "message"
    text: str
    sender: str | None = None
    attachments: list[events.FileRef] = field(default_factory=list)
    queue_position: int | None = None
    context: str = ""


@dataclass(kw_only=True)
class Reply(Entry):
    kind = "reply"
    message_id: str
    deltas: list[str] = field(default_factory=list)
    reasoning_deltas: list[str] = field(default_factory=list)
    completed: events.MessageCompleted | None = None
    cut_short: bool = False
    """Its turn was stopped or failed, so no other reply has taken its place."""

    @property
    def text(self) -> str:
        return self.completed.text if self.completed else "".join(self.deltas)

    @property
    def trailing_space(self) -> str:
        """What Markdown drops, and the next delta must follow."""
        return self.text[len(self.text.rstrip()) :]

    @property
    def reasoning(self) -> str:
        return "".join(self.reasoning_deltas)

    @property
    def discarded(self) -> bool:
        return bool(self.ended and not self.completed)


@dataclass(kw_only=True)
class Call(Entry):
    kind = "call"
    action: events.Action
    requested: bool = False
    """False if the call was made before these events or by a subagent. Its input may be unknown."""
    stage: str = "requested"
    """The last thing that happened to it, such as "needs approval" or "denied"."""
    progress: str = ""
    pending: events.ApprovalRequested | events.QuestionRequested | None = None
    approval: events.ApprovalRequested | None = None
    resolution: events.ApprovalResolved | None = None
    question: events.QuestionRequested | None = None
    answer: events.QuestionAnswered | None = None
    result: events.ActionResult | None = None
    asked: datetime | None = None
    settled: datetime | None = None
    started: datetime | None = None
    wait_index: int = 0
    asker: str | None = None
    """The subagent whose call this is. Only its request to a person is in this log."""
    child_session_id: str | None = None
    child: events.SubagentStarted | None = None
    report: events.SubagentCompleted | None = None

    @property
    def is_deferred(self) -> bool:
        """Its turn did not wait. Once it is decided, it has an entry in a later turn too."""
        return self.approval is not None and not self.approval.policy.wait

    @property
    def state(self) -> str:
        """How it ended, or else whether it is waiting, running or pending."""
        if self.result or self.report or ((self.asker or self.is_deferred) and self.resolution):
            return self.stage
        return "waiting" if self.pending else "running" if self.started else "pending"


@dataclass(kw_only=True)
class MadeFile(Entry):
    """A file that a tool made for the person."""

    kind = "made_file"
    file: events.FileRef

    @property
    def files(self) -> list[events.FileRef]:
        return [self.file]


@dataclass(kw_only=True)
class UnreadableFile(Entry):
    kind = "unreadable_file"
    refusal: events.FileUnreadable

    @property
    def text(self) -> str:
        return self.refusal.message


@dataclass(kw_only=True)
class Progress(Entry):
    """A run of `turn.progress` events, of which the latest counts."""

    kind = "progress"
    text: str = ""
    latest_index: int = 0


@dataclass(kw_only=True)
class Compaction(Entry):
    kind = "compaction"
    completed: events.CompactionCompleted

    @property
    def text(self) -> str:
        if self.completed.shortened:
            return "A long message or result was shortened to fit the context window"
        how = "summarised" if self.completed.model else "cut down to an excerpt"
        return f"Earlier messages were {how} to fit the context window"


@dataclass(kw_only=True)
class TurnOutcome(Entry):
    """The end of `turn`, which says how it went."""

    kind = "outcome"


@dataclass(kw_only=True)
class Note(Entry):
    kind = "note"
    resumed_after: str = ""
    forked_from: str = ""
    decided: str = ""
    """Opens a turn that a decision started, and says what that was."""
