"""A page of a session's transcript: in the log's order, with withdrawn replies too."""

from dataclasses import dataclass
from typing import Any

from django.core.paginator import Page, Paginator
from django.utils.safestring import SafeString

from agentserve.console import display
from agentserve.sdk import events
from agentserve.transcript.entries import (
    Call,
    Compaction,
    Entry,
    MadeFile,
    Message,
    Note,
    Reply,
    TurnOutcome,
    UnreadableFile,
)
from agentserve.transcript.fold import Transcript
from sessions.log.records import as_events, read_records
from sessions.models import Event, Feedback

# A page begins at one of these, so that a call and its result share a page.
_OPENERS = (events.MessageReceived.type, events.ActionsRequested.type)
_OPENERS_A_PAGE = 40
_SHOWN_CHARS = 20_000
_RESUMED = {"crash": "Resumed after a crash", "shutdown": "Resumed after a restart"}
_FINISHES = {"length": "cut off", "refusal": "refused", "other": "unfinished"}

Row = dict[str, Any]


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


def read_page(session_id: str, number: str, at: int | None) -> tuple[Page[int], list[Row]]:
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
    entries = Transcript(as_events(read_records(session_id, start, end, private=False))).entries
    rows: list[Row] = [{"entry": e, "index": e.index, **row} for e in entries if (row := _row(e))]
    ends = {row["entry"].turn.id: row for row in rows if isinstance(row["entry"], TurnOutcome)}
    for rating in Feedback.objects.filter(session=session_id, turn_uid__in=ends).order_by("id"):
        ends[rating.turn_uid].setdefault("ratings", []).append(rating)
    return page, rows


def _row(entry: Entry) -> Row | None:
    """Return what the template needs besides the entry, or None to leave it out."""
    match entry:
        case Message():
            return {"text": Text(entry.text)}
        case Reply() if entry.text or entry.reasoning:
            row = {"text": Text(entry.text), "reasoning": Text(entry.reasoning)}
            if done := entry.completed:
                state = _FINISHES.get(done.finish_reason)
                return row | {"state": state, "index": entry.version, "at": entry.ended}
            return row | {"state": "withdrawn" if entry.ended else "writing", "at": entry.at}
        case Call():
            return _call_row(entry)
        case MadeFile():
            return {"files": entry.files}
        case UnreadableFile():
            return {"note": entry.text, "is_failure": True}
        case Compaction():
            return {"note": entry.text}
        case Note() if entry.decided:
            return {"note": entry.decided}
        case Note():
            return {"note": _RESUMED.get(entry.resumed_after, f"Forked from {entry.forked_from}")}
        case TurnOutcome() if completed := entry.turn.completed:
            tokens = completed.usage.input_tokens + completed.usage.output_tokens
            cost = display.dollars(completed.cost_usd).replace("unknown", "cost unknown")
            note = f"Turn completed · {tokens:,} tokens · {cost}"
            return {"note": note, "citations": completed.citations}
        case TurnOutcome() if failed := entry.turn.failed:
            if failed.code == "interrupted":
                return {"note": "Turn interrupted"}
            return {"note": f"Turn failed ({failed.code}): {failed.message}", "is_failure": True}
    return None


def _call_row(call: Call) -> Row:
    row: Row = {"badge": display.badge(call.stage)}
    if call.approval or call.requested:
        row["input"] = _input((call.approval or call.action).input)
    elif call.question:
        row["input"] = _input(call.question.question)
    if call.answer:
        row["decision"] = display.decision("answer", call.answer.by)
    elif decided := call.resolution:
        by = " and ".join(filter(None, [*decided.earlier_approvers, decided.by]))
        row["decision"] = display.decision(decided.decision, by, decided.reason)
        row["edited"] = decided.input and _input(decided.input)
    if result := call.result:
        output = result.output if isinstance(result.output, str) else display.as_json(result.output)
        row |= {"index": call.version, "output": Text(output)}
        if result.status in ("completed", "failed"):
            row["took"] = display.duration(result.duration_ms)
    return row


def _input(value: Any) -> SafeString:
    text = Text(display.as_json(value))
    if not text.left_out:
        return display.fields(value)
    return display.fields(f"{text.shown}… ({text.left_out:,} more characters under Events)")
