"""Derives each schedule run's status from its deliveries and turns."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from django.db.models import Q, QuerySet

from channels_app.deliveries import turn_outcomes
from channels_app.models import Delivery, Reach
from channels_app.schedules.models import CHANNEL, Run
from sessions.models import Session, Turn

_NEEDS = {"approval": "needs approval", "question": "needs an answer"}
# Of a run's parts, the status that comes first here is the run's.
_PRECEDENCE = (*_NEEDS.values(), "failed", "running", "queued", "skipped", "completed")
_DELIVERY_WORDS = {"waiting": "queued", "done": "completed"}
_BATCH = 200


@dataclass(frozen=True)
class RunOutcome:
    run: Run
    delivery: Delivery | None
    """It is erased with the sessions that it started."""
    deferred: list[Delivery]
    reaches: list[Reach]

    @property
    def sessions(self) -> list[Session]:
        return list({reach.session_id: reach.session for reach in self.reaches}.values())

    @property
    def status(self) -> str:
        if self.delivery is None:
            return "missed" if self.run.missed else "erased"
        parts = [self.delivery, *(each for each in self.deferred if each.status != "skipped")]
        words = [_DELIVERY_WORDS.get(each.status, each.status) for each in parts]
        return min([*words, *map(_status_of, self.reaches)], key=_PRECEDENCE.index)

    @property
    def reason(self) -> str:
        reasons = [self.delivery.reason if self.delivery else ""]
        reasons += [each.reason for each in self.deferred if each.status == "failed"]
        reasons += [turn_outcomes.in_words(each.turn.failure) for each in self.reaches if each.turn]
        return next(filter(None, reasons), "")


def outcomes_of(runs: Sequence[Run]) -> list[RunOutcome]:
    found = _brief().filter(uid__in=[run.delivery_id for run in runs])
    deliveries = {each.uid: each for each in found}
    outcomes = [RunOutcome(run, deliveries.get(run.delivery_id), [], []) for run in runs]
    owners = {each.delivery.uid: each for each in outcomes if each.delivery}
    parents = list(deliveries.values())
    while parents:
        batch, parents = parents[:_BATCH], parents[_BATCH:]
        uids = {each.pk: each.uid for each in batch}
        reaches = Reach.objects.filter(delivery__in=uids).select_related("session", "turn")
        for reach in reaches.order_by("id"):
            owners[uids[reach.delivery_id]].reaches.append(reach)
        for work in _deferred_by(batch):
            owners[work.uid] = owners[work.external_id.partition(" ")[0]]
            owners[work.uid].deferred.append(work)
            parents.append(work)
    return outcomes


def _brief() -> QuerySet[Delivery]:
    return Delivery.objects.only("uid", "agent", "external_id", "status", "reason", "attempts")


def _deferred_by(parents: list[Delivery]) -> QuerySet[Delivery]:
    named = reduce(operator.or_, (Q(external_id__startswith=f"{each.uid} ") for each in parents))
    agents, first = {each.agent for each in parents}, min(each.pk for each in parents)
    later = _brief().filter(agent__in=agents, id__gt=first, channel=CHANNEL)
    return later.filter(named, kind=Delivery.Kind.DEFERRED).order_by("id")


def _status_of(reach: Reach) -> str:
    """A conversation outlives the run, so its state counts only while the run's turn is open."""
    session, state = reach.session, reach.turn and reach.turn.state
    if state in (Turn.State.COMPLETED, Turn.State.FAILED):
        return str(state)
    if session.waiting_for == "message":
        return "completed"
    going = "running" if session.status == Session.Status.WAITING else session.status
    return _NEEDS.get(session.waiting_for, "queued" if state == Turn.State.BEHIND else going)
