"""Puts a subagent's steps under the call that started it, on the parent turn's timeline."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from agentserve.console.playground.spans import Span, spans_of
from agentserve.transcript.entries import Call, Entry
from sessions.models import Session

# A child's events are not in the parent's log, so they move its turn's version by a fraction.
_PER_EVENT = 1e-7


def timeline(
    session: Session, entries: list[Entry], read: Callable[[Session], list[Entry]]
) -> tuple[dict[str, list[Span]], float]:
    """Return the spans by entry's key, and a number that grows as subagents at work go on."""
    spans = {entry.key: spans_of(entry) for entry in entries}
    calls = {e.child.child_session_id: e for e in entries if isinstance(e, Call) and e.child}
    progress = 0.0
    # A fork names the children of its source, which may be another caller's.
    # A peer's steps are for those who may read that agent.
    for child in Session.objects.filter(id__in=calls, owner=session.owner, agent=session.agent):
        call = calls[child.id]
        if not (call.report or child.parent_id == session.id):
            continue
        inner = read(child)
        nested, below = timeline(child, inner, read)
        spans[call.key] += [
            replace(
                span, turn=call.turn, depth=span.depth + 1, session_id=span.session_id or child.id
            )
            for span in chain.from_iterable(nested.values())
        ]
        if not call.report:
            moved = below + child.next_index * _PER_EVENT
            call.turn.latest = max([call.turn.latest, *(entry.turn.latest for entry in inner)])
            call.turn.version += moved
            progress += moved
    return spans, progress
