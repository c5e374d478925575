"""Erases schedules and reminders on retention, on a restore, and with their agent."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from channels_app.schedules import actions, reminders
from channels_app.schedules.models import Reminder, Run, Schedule


def awaiting_reminder(cutoff: datetime, **signal: Any) -> Exists:
    """Retention spares these sessions. One whose reminder has just fired may not be awake yet."""
    awaited = Q(state=reminders.PENDING) | Q(fired_at__gt=cutoff)
    return Exists(Reminder.objects.filter(awaited, session=OuterRef("pk")))


def erase_old_runs(cutoff: datetime, **signal: Any) -> None:
    Run.objects.filter(created_at__lt=cutoff).delete()
    Schedule.objects.filter(removed=True, paused=False, runs=None).delete()


def erase_agent(slug: str, **signal: Any) -> None:
    actions.erase(slug)
    Reminder.objects.filter(agent=slug).delete()


def drop_overdue() -> None:
    """For a restore. What came due after the backup may have fired on the server that made it."""
    reminders.cancel(Reminder.objects.filter(due_at__lte=timezone.now()), "restore")
    for agent in Schedule.objects.values_list("agent", flat=True).distinct():
        actions.skip_missed(agent)


def follow_sign_in(renamed: Mapping[str, str], session_ids: list[str], **signal: Any) -> None:
    for old, new in renamed.items():
        Reminder.objects.filter(session__in=session_ids, sender=old).update(sender=new)
