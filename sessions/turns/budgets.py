"""Holds a session to its own `usd_per_session`, and to that of every session above it.

A session and its subagents share one lock, so a reservation made under it holds on every node.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from django.db.models import Q, Sum

from agentserve.catalog import catalog
from sessions.lifecycle import subagents
from sessions.lifecycle.queue import Claim
from sessions.log import spend
from sessions.models import Spend
from sessions.turns.journal import retry_on_outage


class OverBudget(Exception):
    """It is no `ModelError`, because no fallback or poorer summary should follow from it."""

    code = "cost_limit"


@dataclass(frozen=True, slots=True)
class Balance:
    """One limit. `reserved` is what calls that are under way may add to `spent`."""

    is_own: bool
    limit: float
    spent: float
    reserved: float

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def __str__(self) -> str:
        whose = "The session" if self.is_own else "The session that this one works for"
        return (
            f"{whose} has spent ${self.spent:.4f} of its ${self.limit:g}, "
            "counting an estimate for any call that reported no usage."
        )


async def limits_over(claim: Claim) -> dict[str, float]:
    log = claim.log
    limits = await retry_on_outage(_limits_above, claim, log.parent_id) if log.parent_id else {}
    limits[log.id] = claim.project.agent.limits.usd_per_session
    return {session_id: usd for session_id, usd in limits.items() if usd is not None}


def balances(claim: Claim, limits: Mapping[str, float]) -> list[Balance]:
    """Call this inside the writer. A reservation ends with the claim that made it."""
    by_others = Spend.under_way() & ~Q(claim=claim.token)
    shares = list(
        Spend.objects.filter(top_id=claim.log.top_id)
        .values_list("session_id", "parent_id")
        .annotate(
            spent=Sum("usd", default=0), reserved=Sum("reserved_usd", filter=by_others, default=0)
        )
    )
    parents = {session_id: parent_id for session_id, parent_id, _, _ in shares}
    found = []
    for session_id, limit in limits.items():
        covered = spend.within(session_id, parents)
        spent = sum(usd for each, _, usd, _ in shares if each in covered)
        reserved = sum(usd for each, _, _, usd in shares if each in covered)
        found.append(Balance(session_id == claim.log.id, limit, spent, reserved))
    return found


def _limits_above(claim: Claim, parent_id: str) -> dict[str, float | None]:
    agents, limits = catalog.projects() | {claim.log.agent: claim.top}, {}
    for above in subagents.lineage(parent_id):
        top = agents.get(above.agent)
        if project := top and top.descend(above.subagent):
            limits[above.id] = project.agent.limits.usd_per_session
        else:  # A peer can run on a node that does not have its caller.
            calls = Spend.objects.filter(top_id=above.top_id, session_id=above.id)
            limits[above.id] = calls.order_by("at").values_list("limit_usd", flat=True).last()
    return limits
