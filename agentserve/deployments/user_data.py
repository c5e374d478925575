"""What the runtime log, the audit trail and the list of end users hold of one of them."""

import json
import re
from typing import Any

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from agentserve.access.end_users.user_data import Subject, UserRows
from agentserve.access.models import AuditEntry, EndUser
from agentserve.deployments.models import LogLine

ERASED = "erased"


def _lines_naming(subject: Subject) -> Q:
    """A line about `person:u10` is not about `person:u1`."""
    ends = r"(?![\w@-]|\.\w)"
    own = Q(agent=subject.agent, message__regex=re.escape(subject.principal) + ends)
    return own | Q(message__regex=re.escape(subject.as_peer) + ends)


def _entries_naming(subject: Subject) -> Q:
    # The text only narrows the search, since SQLite's LIKE ignores case. It escapes what is not
    # ASCII, and PostgreSQL does not.
    likely = subject.named_in("actor")
    for name in (subject.principal, subject.user_id, subject.as_peer):
        for spelled in {json.dumps(name), json.dumps(name, ensure_ascii=False)}:
            likely |= Q(text__contains=spelled)
    entries = AuditEntry.objects.alias(text=Cast("detail", TextField())).filter(likely)
    return Q(id__in=[entry.pk for entry in entries if _remove_name(entry, subject)])


def _remove_name(entry: AuditEntry, subject: Subject) -> bool:
    """Change the entry in memory, and return whether it named the user."""
    is_own = entry.agent == subject.agent
    names = (subject.as_peer, subject.principal) if is_own else (subject.as_peer,)
    before = entry.actor, entry.detail
    entry.actor = ERASED if entry.actor in names else entry.actor
    entry.detail = {
        key: ERASED
        if value in names or (is_own and (key, value) == ("user", subject.user_id))
        else value
        for key, value in entry.detail.items()
    }
    return before != (entry.actor, entry.detail)


def _remove_names(entries: QuerySet[Any], subject: Subject) -> None:
    changed = [entry for entry in entries if _remove_name(entry, subject)]
    AuditEntry.objects.bulk_update(changed, ["actor", "detail"])


USER_ROWS = [
    UserRows(
        LogLine,
        "log_lines",
        ("at", "level", "message", "session_id", "turn_id"),
        of_sessions=lambda ids: Q(session_id__in=ids),
        of_turns=lambda _, ids: Q(turn_id__in=ids),
        of_user=_lines_naming,
    ),
    UserRows(
        AuditEntry,
        "audit_entries",
        ("at", "actor", "action", "detail"),
        of_user=_entries_naming,
        erase=_remove_names,
    ),
    UserRows(
        EndUser,
        "user",
        ("agent", "principal", "name", "blocked", "created_at", "last_seen_at"),
        of_user=lambda subject: Q(agent=subject.agent, principal=subject.principal),
    ),
]
