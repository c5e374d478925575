"""Releases waiting deliveries after the system clock has been set back."""

from datetime import timedelta

from django.utils import timezone

from channels_app.models import Delivery

_SKEW = timedelta(minutes=5)


def release_deliveries() -> None:
    """One that was stored while the clock was ahead would hold up its lane until that time."""
    now = timezone.now()
    waiting = Delivery.objects.filter(status=Delivery.Status.WAITING)
    early = waiting.filter(created_at__gt=now + _SKEW, due_at__gt=now + _SKEW)
    if early.exists():  # On SQLite, even an update of no rows takes the write lock.
        early.update(created_at=now, due_at=now)
