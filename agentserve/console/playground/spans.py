"""Turns a transcript's entries into the bars of the Trace tab."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from agentserve.providers.local.sources import full_id
from agentserve.sdk import events
from agentserve.transcript.entries import Call, Compaction, Entry, Message, Progress, Reply, Turn

_NOTICEABLE_WAIT = timedelta(milliseconds=250)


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


def spans_of(entry: Entry) -> list[Span]:
    turn, at, ended = entry.turn, entry.at, entry.ended
    match entry:
        case Message():
            queued = turn.started - at > _NOTICEABLE_WAIT if turn.started else not turn.over
            return [Span(turn, "wait", "Queued", entry.index, at, turn.started)] if queued else []
        case Reply(completed=None):
            state = "discarded" if ended else "running"
            return [Span(turn, "model", "Model", entry.version, at, ended, state)]
        case Reply() | Compaction() if done := entry.completed:
            label = (
                full_id(done.model) if isinstance(done, events.MessageCompleted) else "Compaction"
            )
            ended = ended or at
            timing = (entry.version, ended - timedelta(milliseconds=done.duration_ms), ended)
            return [Span(turn, "model", label, *timing, "", done.usage, done.cost_usd)]
        case Progress():
            return [Span(turn, "wait", entry.text, entry.latest_index, at, ended)]
        case Call(asker=None):  # A subagent's own spans show its wait.
            return _call_spans(entry)
    return []


def _call_spans(call: Call) -> list[Span]:
    spans, name = [], call.action.tool_name
    if call.asked:
        label = "Question" if call.question else f"Approval of {name}"
        timing = (call.wait_index, call.asked, call.settled or call.ended)
        spans.append(Span(call.turn, "wait", label, *timing, "waiting" if call.pending else ""))
    if not (call.question or call.pending or call.is_deferred):
        began = call.started or call.ended or call.at
        span = Span(call.turn, "tool", name, call.version, began, call.ended, call.state)
        if call.child:
            span = replace(span, kind="fork", label=call.child.name)
        if call.report:
            span = replace(span, usage=call.report.usage, cost_usd=call.report.cost_usd)
        spans.append(span)
    return spans
