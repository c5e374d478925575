"""Picks the entries that a page needs, reading only the turns that they belong to."""

from dataclasses import dataclass

from django.db.models import Count, Max, Min, Q

from agentserve.console.playground.spans import Span
from agentserve.console.playground.subagents import timeline
from agentserve.transcript.entries import Call, Entry
from agentserve.transcript.fold import Transcript
from sessions.log.records import as_events, read_records
from sessions.models import Session, Turn

_WINDOW = 60
_EVENTS_PER_ENTRY = 4
"""Enough for a plain turn or a tool call, without their deltas."""


@dataclass(frozen=True)
class Window:
    session: Session
    entries: list[Entry]
    has_earlier: bool = False

    def timeline(self) -> list[tuple[Entry, list[Span]]]:
        """Return the entries with their spans, their subagents' steps included."""
        spans, _ = timeline(self.session, self.entries, lambda child: latest(child).entries)
        return [(entry, spans[entry.key]) for entry in self.entries]


def latest(session: Session, before: str = "") -> Window:
    """Return the last entries, or the last before a key. None that needs a person is left out."""
    edge = int(before[1:11]) if before else session.next_index - 1  # A key starts with its turn.
    turns, start, end = _last_turns(session, edge)
    records = read_records(session.id, start, min(end, session.next_index), private=False)
    shown = (record for record in records if record.turn_id in turns or not record.turn_id)
    entries = Transcript(as_events(shown)).by_turn()
    if before:
        entries = [entry for entry in entries if entry.key < before]
    waiting = (n for n, entry in enumerate(entries) if isinstance(entry, Call) and entry.pending)
    first = min(max(len(entries) - _WINDOW, 0), next(waiting, len(entries)))
    return Window(session, entries[first:], has_earlier=bool(first or start))


def changed(session: Session, since: int, *, rescaled: bool) -> Window:
    """Return the entries that events from `since` on made or changed.

    On a timeline each event moves the other bars of its turn, so `rescaled` adds the last of those.
    """
    fresh = read_records(session.id, since, session.next_index, private=False)
    touched = {record.turn_id for record in fresh}
    turns = session.turns.filter(uid__in=touched)
    start = min(turns.values_list("first_index", flat=True), default=since)
    older = read_records(session.id, start, since, private=False)
    entries = Transcript(as_events(r for r in older + fresh if r.turn_id in touched)).by_turn()
    unchanged = len(entries) - _WINDOW if rescaled else len(entries)
    wanted = [e for n, e in enumerate(entries) if e.version >= since or n >= unchanged]
    return Window(session, wanted)


def _last_turns(session: Session, edge: int) -> tuple[set[str], int, int]:
    """Return enough of the turns that began by `edge` to fill a window, and the indexes they span.

    They are found in the log, because a fork has no rows for the turns that it copied.
    """
    extents = (
        session.events.exclude(turn_uid="")
        .values_list("turn_uid")
        .annotate(
            first=Min("index"),
            last=Max("index"),
            size=Count("index", filter=~Q(type__endswith=".appended")),
        )
        .filter(first__lte=edge)
        .order_by("-first")
    )
    left_pending = Q(uid__in=session.approvals.filter(decision="").values("turn_uid"))
    waiting = session.turns.filter(Q(state=Turn.State.PARKED) | left_pending)
    waits_at = min(waiting.values_list("first_index", flat=True), default=edge)
    turns: set[str] = set()
    events_left, start, end = _WINDOW * _EVENTS_PER_ENTRY, edge, edge + 1
    for turn_id, first, last, size in extents:
        if events_left <= 0 and first < waits_at:
            return turns, start, end
        turns.add(turn_id)
        start, end = first, max(end, last + 1)
        if first < edge:  # The turn at the edge may have nothing left to show.
            events_left -= size
    return turns, 0, end
