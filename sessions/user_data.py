"""What the tables of sessions hold of an end user."""

from django.db.models import Q

from agentserve.access.end_users.user_data import UserRows, in_turns
from sessions.limits import user_spend
from sessions.models import (
    Approval,
    Event,
    Feedback,
    PendingFiles,
    Receipt,
    Session,
    Spend,
    Turn,
    TurnRate,
)

ERASED_EVENT = "erased"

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
        ("session_id", "turn_uid", "kind", "tool_name", "input", "decision", "reason"),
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
