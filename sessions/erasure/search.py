"""Finds an end user's sessions, and their turns in other people's. It only reads."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Exists, OuterRef, Q

from agentserve.access.end_users.user_data import Subject
from agentserve.sdk.events import MessageReceived, QuestionAnswered, SessionForked, SubagentStarted
from agentserve.sdk.principals import is_end_user
from sessions.models import Approval, Event, Session, Spend, Turn

T = TypeVar("T")


@dataclass(frozen=True)
class Found:
    owned: list[str]
    forks: list[str]
    """Those that others made of the owned ones. A fork comes before its source."""
    turns: dict[str, set[str]]
    """The user's turns in sessions that others own, or have forked, by session."""

    def __bool__(self) -> bool:
        return bool(self.owned or self.forks or self.turns)


def find(subject: Subject) -> Found:
    tops = Session.objects.filter(agent=subject.agent, owner=subject.principal, parent=None)
    owned = list(tops.order_by("id").values_list("id", flat=True))
    turns, sources = _turns_with_others(subject), _fork_sources(subject.agent)
    whole = set(owned)
    # A fork has no rows for the turns that it copied, and its source may have been deleted.
    for some in batches(sorted(sources)):
        for fork, turn_id, is_first in _copied_turns(subject, some):
            turns[fork].add(turn_id)
            if is_first:
                whole.add(fork)
    while more := {fork for fork, its in sources.items() if fork not in whole and its & whole}:
        whole |= more
    return Found(owned, sorted(whole.difference(owned), reverse=True), dict(turns))


def deleted_sessions(subject: Subject) -> list[str]:
    """The ledger still names them, and their log lines and traces may have outlasted them."""
    calls = Spend.objects.filter(top_agent=subject.agent, sender=subject.principal)
    gone = calls.filter(~Exists(Session.objects.filter(id=OuterRef("session_id"))))
    return sorted(set(gone.values_list("session_id", flat=True)))


def with_descendants(session_ids: Sequence[str]) -> list[str]:
    """Add the sessions of subagents and peers."""
    found, level = [], list(session_ids)
    while level:
        found += level
        children = (Session.objects.filter(parent__in=some) for some in batches(level))
        level = [each for rows in children for each in rows.values_list("id", flat=True)]
    return found


def children_of_turns(session_id: str, turn_ids: Iterable[str]) -> list[str]:
    """A fork names its source's children, which are not its own."""
    started = [child for turn, child in _delegations(session_id) if turn in turn_ids]
    own = Session.objects.filter(parent=session_id).values_list("id", flat=True)
    return sorted(set(own).intersection(started))


def batches(items: Sequence[T], size: int = 100) -> Iterator[list[T]]:
    for start in range(0, len(items), size):
        yield list(items[start : start + size])


def _turns_with_others(subject: Subject) -> dict[str, set[str]]:
    """Those that the user sent, and those in which they answered a question."""
    sent = Turn.objects.filter(agent=subject.agent, sender=subject.principal, session__parent=None)
    answered = Approval.objects.filter(decided_by=subject.principal).exclude(decision="cancel")
    found: dict[str, set[str]] = defaultdict(set)
    others = ~Q(session__owner=subject.principal)
    for session_id, turn_id in sent.filter(others).values_list("session", "uid"):
        found[session_id].add(turn_id)
    for approval in answered.filter(others).select_related("session"):
        session, turn_id = approval.session, approval.turn_uid
        while session.parent:  # The answer is repeated in each log above.
            turn_id = next((t for t, c in _delegations(session.parent.id) if c == session.id), "")
            session = session.parent
        if turn_id and session.agent == subject.agent and session.owner != subject.principal:
            found[session.id].add(turn_id)
    return found


def _delegations(session_id: str) -> list[tuple[str, str]]:
    events = Event.objects.filter(session=session_id, type=SubagentStarted.type)
    pairs = events.values_list("turn_uid", "data")
    return [(turn_id, json.loads(data)["childSessionId"]) for turn_id, data in pairs]


def _fork_sources(agent: str) -> dict[str, set[str]]:
    """End users fork only their own sessions, so their forks need no search."""
    marks = Event.objects.filter(type=SessionForked.type)
    rows = marks.values_list("session", "session__agent", "session__owner", "data")
    sources: dict[str, set[str]] = defaultdict(set)
    for fork, its_agent, owner, data in rows.iterator():
        if its_agent == agent and not is_end_user(owner):
            sources[fork].add(json.loads(data)["fromSessionId"])
    return sources


def _copied_turns(subject: Subject, forks: list[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each fork and turn that has the user's words, and whether they opened the session."""
    said = Event.objects.filter(
        session__in=forks,
        type__in=(MessageReceived.type, QuestionAnswered.type),
        data__contains=json.dumps(subject.principal, ensure_ascii=False),
    )
    for fork, turn_id, index, data in said.values_list("session", "turn_uid", "index", "data"):
        fields = json.loads(data)
        if subject.principal in (fields.get("sender"), fields.get("by")):
            yield fork, turn_id, index == 1
