"""What the tables of sessions hold of an end user."""

import json
from datetime import UTC, datetime
from typing import Any

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import Replace

from agentserve.access.end_users.user_data import Subject, UserRows, in_turns
from sessions.limits import user_spend
from sessions.models import (
    Approval,
    Event,
    Feedback,
    PendingFiles,
    Receipt,
    SearchWords,
    Session,
    SessionFile,
    Spend,
    StoredFile,
    Turn,
    TurnRate,
)

ERASED_EVENT = "erased"


def _decided(subject: Subject) -> Q:
    return Q(session__agent=subject.agent, decided_by=subject.principal)


def _signature(subject: Subject) -> str:
    return f'"by":{json.dumps(subject.principal, ensure_ascii=False)}'


def _cancellations(subject: Subject) -> Q:
    """A user's message cancels an approval that waits in someone else's turn, which stays."""
    places = Approval.objects.filter(_decided(subject)).values_list("session", "session__root_id")
    forks = Event.objects.filter(type="session.forked", session__agent=subject.agent)
    if not (sessions := {each for pair in places for each in pair}):
        return Q(pk__in=())
    within = Q(session__in=sessions) | Q(session__in=forks.values("session"))
    return within & Q(type="approval.resolved", data__contains=_signature(subject))


def _remove_signature(events: QuerySet[Any], subject: Subject) -> None:
    events.update(data=Replace("data", Value(_signature(subject)), Value('"by":null')))


def _let_go(uses: QuerySet[Any], subject: Subject) -> None:
    """The erasure then removes each file that no other session has."""
    StoredFile.objects.filter(id__in=uses.values("file_id")).update(check_at=datetime.now(UTC))
    uses.delete()


USER_ROWS = [
    UserRows(
        Session,
        "sessions",
        ("id", "agent", "channel", "title", "parent_id", "channel_state", "abs", "created_at"),
        session="id",
    ),
    UserRows(
        Turn,
        "turns",
        ("uid", "session_id", "sender", "user", "state", "channel_state", "created_at"),
        session="session",
        of_turns=lambda _, ids: Q(uid__in=ids),
    ),
    UserRows(
        Approval,
        "approvals",
        ("session_id", "turn_uid", "kind", "tool_name", "input", "decision", "reason", "summary"),
        session="session",
        of_turns=in_turns,
    ),
    UserRows(
        PendingFiles,
        "pending_files",
        ("session_id", "turn_uid", "files"),
        session="session",
        of_turns=in_turns,
    ),
    UserRows(
        Feedback,
        "feedback",
        ("session_id", "turn_uid", "sender", "rating", "comment", "updated_at"),
        session="session",
        of_turns=in_turns,
        of_user=lambda subject: Q(agent=subject.agent, sender=subject.principal),
    ),
    UserRows(
        SessionFile,
        "attachments",
        ("session_id", "turn_uid", "file_id", "file__name", "file__media_type", "file__size"),
        session="session",
        of_turns=in_turns,
        erase=_let_go,
    ),
    UserRows(
        StoredFile,
        "uploads",
        ("id", "name", "media_type", "size", "created_at"),
        of_user=lambda subject: Q(agent=subject.agent, sender=subject.principal),
        erase=lambda rows, _: rows.update(sender="", check_at=datetime.now(UTC)),
    ),
    # The words are those of the events, and in a shared session they are other people's too.
    UserRows(
        SearchWords,
        "search_index",
        ("session_id",),
        session="session",
        of_turns=lambda session, _: Q(session=session),
    ),
    UserRows(Receipt, "idempotency_receipts", ("session_id", "digest"), session="session"),
    UserRows(
        Event,
        "events",
        ("session_id", "index", "type", "turn_uid", "at", "data"),
        session="session",
        of_turns=lambda session, ids: in_turns(session, ids) & ~Q(type="session.waiting"),
        # A log has no gaps, so in someone else's session an empty event keeps each place.
        erase=lambda rows, _: rows.update(type=ERASED_EVENT, turn_uid="", data="{}", private=""),
    ),
    UserRows(
        Event,
        "cancellations",
        ("session_id", "at"),
        of_user=_cancellations,
        erase=_remove_signature,
    ),
    UserRows(
        Approval,
        "decisions",
        ("session_id", "decision", "decided_at"),
        of_user=_decided,
        erase=lambda rows, _: rows.update(decided_by=""),
    ),
    UserRows(
        Spend,
        "spend",
        ("at", "agent", "session_id", "model", "input_tokens", "output_tokens", "usd"),
        of_user=lambda subject: Q(top_agent=subject.agent, sender=subject.principal),
        erase=lambda _, subject: user_spend.forget_user(subject.agent, subject.principal),
    ),
    UserRows(
        TurnRate,
        "turn_rate",
        ("began", "turns"),
        of_user=lambda subject: Q(agent=subject.agent, sender=subject.principal),
    ),
]
