"""One user's part of the ledger: reading it, and taking the person out of it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.db.models import Count, Q, QuerySet, Sum

from sessions.models import Spend, TurnRate


@dataclass(frozen=True, slots=True)
class UserSpend:
    """In dollars, by the days and months of UTC. `unpriced` calls are in none of the sums."""

    today: float
    this_month: float
    total: float
    calls: int
    unpriced: int


def calls_of(agent: str, principal: str) -> QuerySet[Spend]:
    """The model calls of a user's turns, with those of subagents and peers."""
    return Spend.objects.filter(top_agent=agent, sender=principal)


def spend_of(agent: str, principal: str) -> UserSpend:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    sums = calls_of(agent, principal).aggregate(
        today=Sum("usd", filter=Q(at__gte=today), default=0),
        this_month=Sum("usd", filter=Q(at__gte=today.replace(day=1)), default=0),
        total=Sum("usd", default=0),
        calls=Count("*"),
        unpriced=Count("id", filter=Q(usd=None)),
    )
    return UserSpend(**sums)


def move(agent: str, visitor: str, customer: str) -> None:
    """The calls count for the customer from now on, and still for all visitors together."""
    calls_of(agent, visitor).update(sender=customer)
    TurnRate.objects.filter(agent=agent, sender=visitor).delete()


def forget_user(agent: str, principal: str) -> None:
    """Keep the money and drop the person. Call it once the user's sessions are erased."""
    calls_of(agent, principal).update(sender="")
    TurnRate.objects.filter(agent=agent, sender=principal).delete()
