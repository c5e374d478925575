"""What memory holds of an end user. Shared entries belong to nobody."""

from django.db.models import Q

from agentserve.access.end_users.user_data import UserRows
from agentserve.memory.models import DryRunEntry, Entry

USER_ROWS = [
    UserRows(
        Entry,
        "memory",
        ("agent", "key", "value", "updated_at"),
        of_user=lambda subject: subject.named_in("owner"),
    ),
    UserRows(
        DryRunEntry,
        "dry_run_memory",
        ("session_id", "key", "value"),
        session="session",
        of_user=lambda subject: (
            Q(session__agent=subject.agent, owner=subject.principal) | Q(owner=subject.as_peer)
        ),
    ),
]
