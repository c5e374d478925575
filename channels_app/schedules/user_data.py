"""The reminders in an end user's sessions, and those that they set in others'."""

from agentserve.access.end_users.user_data import UserRows
from channels_app.schedules.models import Reminder

USER_ROWS = [
    UserRows(
        Reminder,
        "reminders",
        ("id", "session_id", "message", "due_at", "state", "created_at"),
        session="session",
        of_user=lambda subject: subject.named_in("sender"),
    )
]
