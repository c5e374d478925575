"""Stores what comes in before it is acknowledged, and drops its repeats."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from agentserve.masking import maskers
from channels_app.deliveries import rows
from channels_app.models import Delivery

_AMENDED = ("name", "summary", "payload", "due_at")


@dataclass(frozen=True)
class Incoming:
    """Something for a driver to handle. `id` is the sender's, by which a repeat is known.

    Deliveries of one `lane` run in order. One with a `debounce` key replaces those that still wait
    under that key, or with `amends` only rewrites them. With `skip` it is logged and not handled.
    """

    name: str
    payload: Any
    id: str = ""
    principal: str = ""
    summary: str = ""
    lane: str = ""
    delay: float = 0
    debounce: str = ""
    amends: bool = False
    skip: str = ""


@dataclass(frozen=True)
class Stored:
    id: str
    duplicate: bool
    status: str
    reason: str = ""


def store(agent: str, channel: str, incoming: Incoming) -> Stored:
    """Store a delivery, as part of the caller's transaction if there is one."""
    return put(row_of(agent, channel, incoming), amends=incoming.amends)


def row_of(agent: str, channel: str, incoming: Incoming) -> Delivery:
    now = timezone.now()
    return rows.new_row(
        Delivery.Kind.INCOMING,
        agent,
        channel,
        incoming.payload,
        name=incoming.name,
        summary=incoming.summary,
        external_id=incoming.id,
        principal=incoming.principal,
        lane=incoming.lane and f"{agent}/{channel}/{incoming.lane}",
        debounce=incoming.debounce,
        due_at=now + timedelta(seconds=incoming.delay),
        status=Delivery.Status.SKIPPED if incoming.skip else Delivery.Status.WAITING,
        reason=incoming.skip,
        ended_at=now if incoming.skip else None,
    )


@transaction.atomic
def put(row: Delivery, *, amends: bool = False) -> Stored:
    row.pk = None  # The writer may run this again after a rollback.
    try:
        with transaction.atomic():
            row.save(force_insert=True)
    except IntegrityError:
        if not row.external_id:
            raise
        return _repeat(row)
    if row.status != Delivery.Status.WAITING:
        return Stored(row.uid, False, row.status)
    rows.notify_on_commit()
    earlier = _waiting(row.agent, row.channel, row.debounce).filter(id__lt=row.pk)
    if amends:
        return _amend(earlier.filter(attempts=0), row)
    skip(earlier, f"A later delivery took its place: {row.uid}.")
    return Stored(row.uid, False, row.status)


def cancel(agent: str, channel: str, debounce: str, reason: str) -> bool:
    """What its sender has withdrawn is not kept either."""
    with maskers.using(maskers.for_agent(agent)):
        waiting = _waiting(agent, channel, rows.fit(debounce))
        return bool(skip(waiting, rows.stored_text(reason), payload="null", summary=""))


def skip(chosen: QuerySet[Delivery], reason: str, **fields: Any) -> int:
    ended = timezone.now()
    return chosen.update(status=Delivery.Status.SKIPPED, reason=reason, ended_at=ended, **fields)


def _waiting(agent: str, channel: str, debounce: str) -> QuerySet[Delivery]:
    waiting = Delivery.objects.filter(agent=agent, channel=channel, status=Delivery.Status.WAITING)
    return waiting.filter(debounce=debounce) if debounce else waiting.none()


def _amend(earlier: QuerySet[Delivery], row: Delivery) -> Stored:
    found = earlier.update(**{name: getattr(row, name) for name in _AMENDED})
    reason = (
        "It updated a waiting delivery." if found else "There is no waiting delivery to update."
    )
    skip(Delivery.objects.filter(pk=row.pk), reason, payload="null", summary="")
    return Stored(row.uid, False, Delivery.Status.SKIPPED)


def _repeat(row: Delivery) -> Stored:
    """A failed delivery runs again under its first id, so what it did finish is not repeated."""
    first = Delivery.objects.filter(
        agent=row.agent, channel=row.channel, external_id=row.external_id
    )
    first.update(repeats=F("repeats") + 1)
    renewed = ("status", "reason", "attempts", "node", "claim", "ended_at", *_AMENDED)
    failed = first.filter(status=Delivery.Status.FAILED)
    if again := failed.update(answer="", **{name: getattr(row, name) for name in renewed}):
        rows.notify_on_commit()
    uid, status = first.values_list("uid", "status").get()
    return Stored(uid, not again, status)
