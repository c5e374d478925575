"""Folds part of a session's log into a conversation that a person can read.

This is the admin's record: in the log's order, withdrawn replies included, from a page that may
begin inside a turn. The playground's fold regroups whole turns, and times them.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from django.core.paginator import Page, Paginator
from django.utils.safestring import SafeString

from agentserve.console import display
from agentserve.sdk import events
from sessions.log.records import Record, read_records
from sessions.models import Event

# A page begins at one of these, so that a call and its result share a page.
_OPENERS = (events.MessageReceived.type, events.ActionsRequested.type)
_OPENERS_A_PAGE = 40
_SHOWN_CHARS = 20_000
_RESUMED = {"crash": "Resumed after a crash", "shutdown": "Resumed after a restart"}


@dataclass
class Text:
    """The start of a text that may be too long for a page."""

    whole: str = ""

    @property
    def shown(self) -> str:
        return self.whole[:_SHOWN_CHARS]

    @property
    def left_out(self) -> int:
        return max(len(self.whole) - _SHOWN_CHARS, 0)


@dataclass
class Said:
    kind: ClassVar[str] = "said"
    record: Record
    text: Text


@dataclass
class Reply:
    kind: ClassVar[str] = "reply"
    record: Record
    pieces: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    state: str = "writing"

    @property
    def text(self) -> Text:
        return Text("".join(self.pieces))

    @property
    def reasoning(self) -> Text:
        return Text("".join(self.thoughts))

    @property
    def html(self) -> str:
        from agentserve.console.playground.markdown import render

        return render(self.text.shown)


@dataclass
class Call:
    kind: ClassVar[str] = "call"
    record: Record
    tool_name: str
    input: SafeString | None = None
    state: str = "requested"
    decision: str = ""
    result: events.ActionResult | None = None
    subagent: str | None = None
    child_session_id: str | None = None

    @property
    def badge(self) -> SafeString:
        return display.badge(self.state)

    @property
    def took(self) -> str:
        ran = self.result and self.result.status in ("completed", "failed")
        return display.duration(self.result.duration_ms) if self.result and ran else ""

    @property
    def output(self) -> Text:
        value = self.result.output if self.result else ""
        return Text(value if isinstance(value, str) else display.as_json(value))


@dataclass
class Note:
    kind: ClassVar[str] = "note"
    record: Record
    text: str
    is_failure: bool = False


Entry = Said | Reply | Call | Note


def read_page(session_id: str, number: str, at: int | None) -> tuple[Page[int], list[Entry]]:
    """Return the page with this number, or the one that holds the event `at`, or the last."""
    openers = Event.objects.filter(session_id=session_id, type__in=_OPENERS).order_by("index")
    indexes = list(openers.values_list("index", flat=True))
    pages = Paginator(indexes, _OPENERS_A_PAGE, orphans=_OPENERS_A_PAGE // 4)
    if at is None:
        page = pages.get_page(number or pages.num_pages)
    else:
        page = pages.get_page(max(sum(index <= at for index in indexes[::_OPENERS_A_PAGE]), 1))
    start = page[0] if page.has_previous() else 0
    end = indexes[page.end_index()] if page.has_next() else 2**31 - 1
    transcript = Transcript()
    for record in read_records(session_id, start, end, private=False):
        transcript.add(record)
    return page, transcript.entries


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._replies: dict[str, Reply] = {}
        self._calls: dict[str, Call] = {}

    def add(self, record: Record) -> None:
        match data := record.parse():
            case events.MessageReceived():
                self.entries.append(Said(record, Text(data.text)))
            case events.MessageAppended():
                self._reply(record, data.message_id).pieces.append(data.delta)
            case events.ReasoningAppended():
                self._reply(record, data.message_id).thoughts.append(data.delta)
            case events.MessageDiscarded():
                self._reply(record, data.message_id).state = "withdrawn"
            case events.MessageCompleted():
                reply = self._reply(record, data.message_id)
                reply.record, reply.pieces = record, [data.text]
                reply.state = {
                    "length": "cut off",
                    "refusal": "refused",
                    "other": "unfinished",
                }.get(data.finish_reason, "")
            case events.ActionsRequested():
                for action in data.actions:
                    call = self._call(record, action.call_id, action.tool_name)
                    call.input = _input(action.input)
            case events.ActionStarted():
                self._call(record, data.call_id, data.tool_name).state = "running"
            case events.ApprovalRequested():
                call = self._call(record, data.call_id, data.tool_name)
                call.state, call.input = "needs approval", _input(data.input)
                call.subagent, call.child_session_id = data.subagent, data.child_session_id
            case events.QuestionRequested():
                call = self._call(record, data.call_id, "ask")
                call.state, call.input = "needs an answer", call.input or _input(data.question)
                call.subagent, call.child_session_id = data.subagent, data.child_session_id
            case events.QuestionCancelled():
                self._call(record, data.call_id, "ask").state = "cancelled"
            case events.SubagentStarted():
                call = self._call(record, data.call_id, "task")
                call.subagent, call.child_session_id = data.name, data.child_session_id
            case events.SubagentCompleted():
                self._call(record, data.call_id, "task").state = data.status
            case events.ApprovalResolved():
                call = self._call(record, data.call_id, data.tool_name)
                call.state = display.DECISIONS[data.decision]
                call.decision = _decided(call.state, data.by, data.reason)
            case events.QuestionAnswered():
                call = self._call(record, data.call_id, "ask")
                call.state, call.decision = "answered", _decided("answered", data.by, None)
            case events.ActionResult():
                call = self._call(record, data.call_id, data.tool_name)
                call.record, call.result = record, data
                call.state = "stubbed" if data.stubbed else data.status
            case _:
                self._add_note(record, data)

    def _add_note(self, record: Record, data: events.EventData | None) -> None:
        match data:
            case events.TurnCompleted():
                tokens = data.usage.input_tokens + data.usage.output_tokens
                cost = display.dollars(data.cost_usd).replace("unknown", "cost unknown")
                note = Note(record, f"Turn completed · {tokens:,} tokens · {cost}")
            case events.TurnFailed(code="interrupted"):
                note = Note(record, "Turn interrupted")
            case events.TurnFailed():
                note = Note(record, f"Turn failed ({data.code}): {data.message}", is_failure=True)
            case events.TurnResumed() if data.reason in _RESUMED:
                note = Note(record, _RESUMED[data.reason])
            case events.CompactionCompleted():
                note = Note(record, display.compaction(data))
            case events.SessionForked():
                note = Note(record, f"Forked from {data.from_session_id}")
            case _:
                return
        self.entries.append(note)

    def _reply(self, record: Record, message_id: str) -> Reply:
        if message_id not in self._replies:
            self._replies[message_id] = Reply(record)
            self.entries.append(self._replies[message_id])
        return self._replies[message_id]

    def _call(self, record: Record, call_id: str, tool_name: str) -> Call:
        if call_id not in self._calls:
            self._calls[call_id] = Call(record, tool_name)
            self.entries.append(self._calls[call_id])
        return self._calls[call_id]


def _input(value: Any) -> SafeString:
    text = Text(display.as_json(value))
    if not text.left_out:
        return display.fields(value)
    return display.fields(f"{text.shown}… ({text.left_out:,} more characters under Events)")


def _decided(outcome: str, by: str | None, reason: str | None) -> str:
    return outcome.capitalize() + (f" by {by}" if by else "") + (f": {reason}" if reason else "")
