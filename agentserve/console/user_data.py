"""The admin's own history names a session by its title, and an end user by their name."""

from django.contrib.admin.models import LogEntry
from django.db.models import Q

from agentserve.access.end_users.user_data import Subject, UserRows
from agentserve.access.models import EndUser


def _about_user(subject: Subject) -> Q:
    rows = EndUser.objects.filter(agent=subject.agent, principal=subject.principal)
    ids = [str(row_id) for row_id in rows.values_list("id", flat=True)]
    return Q(content_type__model="enduser", object_id__in=ids)


USER_ROWS = [
    UserRows(
        LogEntry,
        "admin_history",
        ("action_time", "object_repr", "change_message"),
        of_sessions=lambda ids: Q(object_id__in=ids),
        of_user=_about_user,
    )
]
