"""The things that a transcript shows. Each kind has a template of its name in `entries/`."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import ClassVar

from agentserve.console import display
from agentserve.sdk import events


@dataclass
class Turn:
    first_index: int
    began: datetime
    latest: datetime
    version: float = 0
    started: datetime | None = None
    over: bool = False

    @property
    def milliseconds(self) -> float:
        return (self.latest - self.began).total_seconds() * 1000


@dataclass(frozen=True)
class Span:
    """A stretch of a turn's time. `event` is the index that best explains it."""

    turn: Turn
    kind: str
    label: str
    event: int
    began: datetime
    ended: datetime | None
    state: str = ""
    usage: events.Usage | None = None
    cost_usd: float | None = None
    depth: int = 0
    session_id: str = ""
    """The subagent's session that `event` is in, for a span that is nested."""

    @property
    def milliseconds(self) -> float:
        return ((self.ended or self.turn.latest) - self.began).total_seconds() * 1000

    @property
    def bar(self) -> tuple[str, str]:
        """The left edge and width, as shares of the turn. The briefest step stays visible."""
        whole = max(self.turn.milliseconds, 1)
        width = min(max(self.milliseconds / whole, 0.01), 1)
        left = max((self.began - self.turn.began).total_seconds() * 1000 / whole, 0)
        return f"{min(left, 1 - width):.2%}", f"{width:.2%}"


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

    @property
    def key(self) -> str:
        """Sorts as text into the page's order, where a turn's steps follow its message."""
        return f"e{self.turn.first_index:010}-{self.index:010}-{self.place:05}"

    @staticmethod
    def turn_index_in(key: str) -> int:
        return int(key[1:11])

    @property
    def template(self) -> str:
        return f"playground/entries/{self.kind}.html"

    @property
    def needs_person(self) -> bool:
        return False

    def spans(self) -> list[Span]:
        return []


@dataclass(kw_only=True)
class Message(Entry):
    kind = "message"
    text: str
    held: bool = False
    """Whether it had to wait for another turn, or for the agent's cap."""

    def spans(self) -> list[Span]:
        if not self.held or (self.turn.over and not self.turn.started):
            return []
        return [Span(self.turn, "wait", "Queued", self.index, self.at, self.turn.started)]


@dataclass(kw_only=True)
class Reply(Entry):
    kind = "reply"
    message_id: str
    pieces: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    completed: events.MessageCompleted | None = None
    ended: datetime | None = None

    @property
    def text(self) -> str:
        return self.completed.text if self.completed else "".join(self.pieces)

    @property
    def trailing_space(self) -> str:
        """What Markdown drops, and the next delta must follow."""
        return self.text[len(self.text.rstrip()) :]

    @property
    def reasoning(self) -> str:
        return "".join(self.thoughts)

    @property
    def discarded(self) -> bool:
        return bool(self.ended and not self.completed)

    def spans(self) -> list[Span]:
        timing = (self.version, self.at, self.ended)
        if done := self.completed:
            return [Span(self.turn, "model", done.model, *timing, "", done.usage, done.cost_usd)]
        state = "discarded" if self.ended else "running"
        return [Span(self.turn, "model", "Model", *timing, state)]


@dataclass(kw_only=True)
class Call(Entry):
    kind = "call"
    action: events.Action
    progress: str = ""
    approval: events.ApprovalRequested | None = None
    resolution: events.ApprovalResolved | None = None
    question: events.QuestionRequested | None = None
    answer: events.QuestionAnswered | None = None
    result: events.ActionResult | None = None
    asked: datetime | None = None
    settled: datetime | None = None
    started: datetime | None = None
    ended: datetime | None = None
    wait_index: int = 0
    asker: str | None = None
    """The subagent whose call this is. Only its request to a person is in this log."""
    child: events.SubagentStarted | None = None
    report: events.SubagentCompleted | None = None
    nested: list[Span] = field(default_factory=list)

    @property
    def needs_person(self) -> bool:
        return bool(self.asked and not (self.settled or self.result))

    @property
    def state(self) -> str:
        if self.result:
            return "stubbed" if self.result.stubbed else self.result.status
        if self.report:
            return self.report.status
        if self.asker and self.resolution:
            return display.DECISIONS[self.resolution.decision]
        return "waiting" if self.needs_person else "running" if self.started else "pending"

    def spans(self) -> list[Span]:
        if self.asker:  # The subagent's own spans show the wait.
            return []
        spans, name = [], self.action.tool_name
        if self.asked:
            label = "Question" if self.question else f"Approval of {name}"
            timing = (self.wait_index, self.asked, self.settled or self.ended)
            spans.append(Span(self.turn, "wait", label, *timing, "waiting" * self.needs_person))
        if not (self.question or self.needs_person):
            began = self.started or self.ended or self.at
            span = Span(self.turn, "tool", name, self.version, began, self.ended, self.state)
            if self.child:
                span = replace(span, kind="fork", label=self.child.name)
            if self.report:
                span = replace(span, usage=self.report.usage, cost_usd=self.report.cost_usd)
            spans.append(span)
        return spans + self.nested


@dataclass(kw_only=True)
class Progress(Entry):
    """A run of `turn.progress` events, of which the latest counts."""

    kind = "progress"
    text: str = ""
    latest_index: int = 0
    ended: datetime | None = None

    def spans(self) -> list[Span]:
        return [Span(self.turn, "wait", self.text, self.latest_index, self.at, self.ended)]


@dataclass(kw_only=True)
class Compaction(Entry):
    kind = "compaction"
    completed: events.CompactionCompleted

    @property
    def text(self) -> str:
        return display.compaction(self.completed)

    def spans(self) -> list[Span]:
        done = self.completed
        timing = (self.index, self.at - timedelta(milliseconds=done.duration_ms), self.at)
        return [Span(self.turn, "model", "Compaction", *timing, "", done.usage, done.cost_usd)]


@dataclass(kw_only=True)
class TurnOutcome(Entry):
    kind = "outcome"
    completed: events.TurnCompleted | None = None
    failed: events.TurnFailed | None = None
    turn_id: str = ""


@dataclass(kw_only=True)
class Note(Entry):
    kind = "note"
    text: str
    session_id: str = ""
    """Another session that it speaks of."""
