"""Skips a change that arrives twice under different ids, by webhook and by polling."""

from copy import copy
from dataclasses import dataclass, replace

from django.utils import timezone

from channels_app.deliveries import inbox
from channels_app.deliveries.driver_store import DriverStore
from channels_app.deliveries.inbox import Incoming, Stored
from channels_app.models import Delivery

POLLED = "poll-"
REMEMBER_SECONDS = 24 * 3600


@dataclass(frozen=True)
class GitHubChange(Incoming):
    identity: str = ""
    """The same whichever way it came. Empty if it can come only one way."""


def put(row: Delivery, identity: str, store: DriverStore) -> Stored:
    """Store a delivery, as skipped if it is an echo. Both ways may bring it at the same moment."""
    # How many more of these came by webhook than by polling. A label can be added several times.
    ahead = store.lock(identity) or 0
    step, other = (-1, "webhook") if row.external_id.startswith(POLLED) else (1, "polling")
    if Delivery.objects.filter(
        agent=row.agent, channel=row.channel, external_id=row.external_id
    ).exists():
        step = 0
    store.write(identity, ahead + step, ttl=REMEMBER_SECONDS)
    if ahead * step >= 0 or row.status != Delivery.Status.WAITING:
        return inbox.put(row)
    echo = copy(row)  # The writer may run this again after a rollback.
    echo.status, echo.ended_at = Delivery.Status.SKIPPED, timezone.now()
    echo.reason = f"The same change already arrived by {other}."
    return replace(inbox.put(echo), reason=echo.reason)
