"""Erases or ends deliveries on retention, on a restore, and when an agent is deleted."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from channels_app.models import Delivery, Lease, Value

_BATCH = 200
_RESTORED = (
    "The server was restored from a backup that was made before this ended. "
    "It may have been handled since, so check before you Retry."
)


def awaiting_delivery(cutoff: datetime, **signal: Any) -> Exists:
    """Retention spares these sessions."""
    its_own = Q(session=OuterRef("pk")) | Q(reaches__session=OuterRef("pk"))
    return Exists(Delivery.objects.filter(its_own, status__in=Delivery.OPEN))


def erase_old(cutoff: datetime, **signal: Any) -> None:
    _erase(Delivery.objects.filter(created_at__lt=cutoff, ended_at__lt=cutoff))
    Value.objects.filter(expires_at__lt=timezone.now()).delete()


def erase_agent(slug: str, **signal: Any) -> None:
    _erase(Delivery.objects.filter(agent=slug))
    Value.objects.filter(agent=slug).delete()
    Lease.objects.filter(agent=slug).delete()


def settle_restored() -> None:
    """The server that made the backup went on, and may have handled all that was open in it."""
    Delivery.objects.filter(status__in=Delivery.OPEN).update(
        status=Delivery.Status.FAILED, reason=_RESTORED, claim="", ended_at=timezone.now()
    )
    Value.objects.filter(restorable=False).delete()
    Lease.objects.all().delete()


def _erase(chosen: QuerySet[Delivery]) -> None:
    while batch := list(chosen.values_list("id", flat=True)[:_BATCH]):
        Delivery.objects.filter(id__in=batch).only("id").delete()


def follow_sign_in(agent: str, renamed: Mapping[str, str], **signal: Any) -> None:
    for old, new in renamed.items():
        Delivery.objects.filter(agent=agent, principal=old).update(principal=new)
