"""Finds the money limits over a turn: its agent's, and those of every session above it.

A session and its subagents share one lock, so a reservation against `usd_per_session` holds on
every node. A budget that spans sessions has a lock of its own.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Q, Sum

from agentserve.catalog import catalog
from agentserve.sdk.principals import PEER, VISITOR
from sessions.ids import new_id
from sessions.lifecycle import subagents
from sessions.lifecycle.queue import Claim
from sessions.limits.caps import Cap, caps_for, stopped_since
from sessions.log import spend
from sessions.models import Session, Spend
from sessions.turns.journal import retry_on_outage


class OverBudget(Exception):
    """It is no `ModelError`, because no fallback or poorer summary should follow from it."""

    code = "cost_limit"


class BudgetExhausted(OverBudget):
    """A budget for a day or a month, so a later turn may succeed."""

    code = "budget_exhausted"


@dataclass(frozen=True, slots=True)
class Coverage:
    """Who pays for a turn's calls, and what limits them."""

    claim: Claim
    sender: str
    """As the first of `agents` knows them."""
    agents: Sequence[str]
    """From the one that the sender wrote to, through its peers, to the turn's own."""
    sessions: Mapping[str, float]
    """Each `usd_per_session`, by session."""
    caps: Sequence[Cap]

    @property
    def is_limited(self) -> bool:
        return bool(self.sessions or self.caps)

    def new_charge(self, model: str) -> spend.Charge:
        log, between = self.claim.log, "/".join(self.agents[1:-1])
        return spend.Charge(
            id=new_id("spend"),
            agent=log.agent,
            top_agent=self.agents[0],
            via=between and f"/{between}/",
            sender=self.sender,
            by_visitor=self.sender.startswith(VISITOR),
            model=model,
            top_id=log.top_id,
            parent_id=log.parent_id or "",
            session_id=log.id,
            turn_uid=self.claim.turn_id,
            limit_usd=self.sessions.get(log.id),
            caps=json.dumps([(c.option, c.agent, c.usd) for c in self.caps]) if self.caps else "",
        )

    @property
    def lock_names(self) -> list[str]:
        return [f"spend {cap.agent} {'' if cap.is_shared else self.sender}" for cap in self.caps]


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


async def coverage_of(claim: Claim) -> Coverage:
    if claim.log.parent_id:
        return await retry_on_outage(_below, claim, claim.log.parent_id)
    return coverage_under(claim, [])


def balances(claim: Claim, limits: Mapping[str, float]) -> list[Balance]:
    """Call this inside the writer. A reservation ends when it is settled, or its node is lost."""
    stopping = Q(claim=Spend.STOPPED, at__gt=stopped_since())
    by_others = stopping | (Spend.under_way() & ~Q(claim=claim.token))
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


def _below(claim: Claim, parent_id: str) -> Coverage:
    return coverage_under(claim, subagents.lineage(parent_id)[::-1])


def coverage_under(claim: Claim, above: Sequence[Session]) -> Coverage:
    """`above` has the sessions that the turn works for, from the top down."""
    log = claim.log
    agents = list(dict.fromkeys([*(each.agent for each in above), log.agent]))
    sender = claim.sender.removeprefix(f"{PEER}{agents[0]}:")
    loaded = (catalog.projects() if len(agents) > 1 else {}) | {log.agent: claim.top}
    # An end user is one agent's, so a peer's limits for its own users do not apply.
    caps: list[Cap] = []
    for slug in filter(loaded.__contains__, agents):
        caps += caps_for(slug, loaded[slug].agent.limits, sender if slug == agents[0] else "")
    limits = {log.id: claim.project.agent.limits.usd_per_session}
    for session in above:
        top = loaded.get(session.agent)
        if project := top and top.descend(session.subagent):
            limits[session.id] = project.agent.limits.usd_per_session
        # A peer can run on a node that does not have its caller, whose last call has its limits.
        elif last := _last_call(session):
            limits[session.id] = last.limit_usd
            stored = (Cap(*each) for each in json.loads(last.caps or "[]"))
            caps += [cap for cap in stored if cap.agent not in loaded and cap not in caps]
    sessions = {session_id: usd for session_id, usd in limits.items() if usd is not None}
    return Coverage(claim, sender, agents, sessions, caps)


def _last_call(session: Session) -> Spend | None:
    return Spend.objects.filter(top_id=session.top_id, session_id=session.id).order_by("at").last()
