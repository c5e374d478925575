"""Finds the deliveries that are due or abandoned, and claims them by conditional update."""

from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from agentserve.masking import maskers
from agentserve.web.polled_query import PolledQuery
from channels_app.deliveries.handler_names import ALL
from channels_app.deliveries.outcomes import DeliveryOutcome, Status
from channels_app.models import Delivery
from sessions import nodes

_BATCH = 100
_CUT_OFF = "The server stopped while it ran."
_UNANSWERED = (
    "The server stopped before it answered, and the sender may have sent it again. "
    "Without a delivery id the server cannot tell, so check, then Retry."
)


@dataclass
class DueDeliveries:
    due: list[int] = field(default_factory=list)
    abandoned: list[Delivery] = field(default_factory=list)
    unassigned: list[tuple[str, str]] = field(default_factory=list)
    """The agents and sessions of events whose listeners were not known."""
    kept: set[str] = field(default_factory=set)
    """This node's claims that still hold."""
    next_at: datetime | None = None


def find_due(
    node: str, held: Container[str], agents: Collection[str], capacity: int
) -> DueDeliveries:
    """It only reads, so an idle server takes no write lock."""
    found, now = DueDeliveries(), timezone.now()
    if not _any_open():
        return found
    alive = nodes.alive().values("id")
    running = Delivery.objects.filter(Q(node=node) | ~Q(node__in=alive), status=Status.RUNNING)
    for row in running.only("kind", "external_id", "attempts", "node", "claim", "replay_of"):
        if row.node == node and row.claim in held:
            found.kept.add(row.claim)
        else:
            found.abandoned.append(row)
    same_lane = Delivery.objects.filter(lane=OuterRef("lane"))
    waiting = Delivery.objects.filter(status=Status.WAITING, agent__in=agents)
    first = ~Exists(same_lane.filter(status=Status.WAITING, id__lt=OuterRef("id")))
    free = ~Exists(same_lane.filter(status=Status.RUNNING))
    due = waiting.filter(Q(lane="") | Q(first, free), due_at__lte=now).order_by("due_at")
    found.due = list(due.values_list("id", flat=True)[: max(capacity, 0)])
    # Read second, so that it has each such row that is among the due ones or before them.
    unassigned = waiting.filter(handler=ALL).values_list("agent", "session").distinct()
    found.unassigned = list(unassigned[:_BATCH])
    if found.unassigned:
        found.due = []
    later = waiting.filter(due_at__gt=now).order_by("due_at")
    found.next_at = later.values_list("due_at", flat=True).first()
    return found


@PolledQuery
def _any_open(now: datetime) -> QuerySet[Any, Any]:
    return Delivery.objects.filter(status__in=Delivery.OPEN).order_by().values("pk")[:1]


def claim(node: str, tokens: dict[int, str]) -> list[Delivery]:
    """Return the rows that were still due. Their payloads are read by whoever runs them."""
    due = Delivery.objects.filter(status=Status.WAITING, due_at__lte=timezone.now())
    running = {"status": Status.RUNNING, "node": node, "attempts": F("attempts") + 1}
    won = [pk for pk in sorted(tokens) if due.filter(pk=pk).update(claim=tokens[pk], **running)]
    return list(Delivery.objects.filter(pk__in=won).defer("payload", "answer").order_by("id"))


def hand_back(abandoned: Iterable[Delivery]) -> None:
    for row in abandoned:
        ending = DeliveryOutcome(Status.WAITING, _CUT_OFF, after=0).for_attempt(row.attempts)
        if row.kind == Delivery.Kind.REQUEST and not (row.external_id or row.replay_of):
            ending = DeliveryOutcome(Status.FAILED, _UNANSWERED)
        finish(row, ending)


def finish(row: Delivery, ending: DeliveryOutcome, **also: str) -> None:
    mine = Delivery.objects.filter(pk=row.pk, status=Status.RUNNING, claim=row.claim)
    with maskers.using(maskers.for_agent(row.agent)):
        mine.update(**ending.columns(row.attempts), **also)
