"""Adds each finished turn to its session's sums, in the transaction that ends the turn.

So a turn counts exactly once, whatever crashes. The author's code runs later, from the outbox.
"""

import json
from typing import Any

from django.db.models import F

from agentserve.catalog import catalog
from agentserve.sdk.events import TurnCompleted, TurnFailed
from channels_app.deliveries import rows
from channels_app.models import Delivery
from evals.experiments.models import Enrolment
from sessions.lifecycle.turn_end import INTERRUPTED
from sessions.log.records import Record
from sessions.log.transaction import Log, Transaction
from sessions.models import Session, Turn

# No channel or hook can have this name.
CHANNEL = "a/b"

_ENDS = (TurnCompleted.type, TurnFailed.type)


def count_turns(tx: Transaction, **signal: Any) -> None:
    if tx.erased:  # One that was made in this transaction had no row to cascade from.
        Enrolment.objects.filter(session_id__in=tx.erased).delete()
    for log in tx.logs.values():
        if log.abs and (ends := [record for record in log.fresh if record.type in _ENDS]):
            enrolments = list(Enrolment.objects.filter(session_id=log.id))
            for end in ends if enrolments else ():
                _count(log, end, enrolments)


def _count(log: Log, end: Record, enrolments: list[Enrolment]) -> None:
    turn = Turn.objects.filter(uid=end.turn_id, started_at__isnull=False).first()
    if turn is None:  # It was stopped in the queue, where no variant had a part in it.
        return
    mount = catalog.mounts.get(log.agent)
    project = (mount.project_for(turn.generation) or mount.project) if mount else None
    spent = _spent(turn)
    for each in enrolments:
        experiment = project.experiments.get(each.experiment) if project else None
        if project and not (experiment and each.variant in experiment.variants):
            continue
        Enrolment.objects.filter(pk=each.pk).update(
            turns=F("turns") + 1,
            failures=F("failures") + int(turn.failure not in ("", INTERRUPTED.code)),
            run_ms=F("run_ms") + spent["duration_ms"],
            tokens=F("tokens") + spent["input_tokens"] + spent["output_tokens"],
            priced=F("priced") + int(spent["cost_usd"] is not None),
            cost_usd=F("cost_usd") + (spent["cost_usd"] or 0.0),
        )
        # While the agent does not load, nobody knows whether it wants the sample.
        if experiment is None or experiment.derive or experiment.on_sample:
            known = {"experiment": each.experiment, "variant": each.variant, "turn_id": turn.uid}
            _queue_sample(log, turn, {"span": [turn.first_index, end.index + 1], **known, **spent})


def _spent(turn: Turn) -> dict[str, Any]:
    """Each subagent's turn has a row with its own share."""
    turns, level = [turn], [turn.session_id]
    younger = Session.objects.filter(created_at__gte=turn.started_at)
    while level := list(younger.filter(parent_id__in=level).values_list("id", flat=True)):
        turns += Turn.objects.filter(session_id__in=level)
    costs = [each.cost_usd for each in turns]
    return {
        "duration_ms": sum(each.run_ms for each in turns),
        "input_tokens": sum(each.input_tokens for each in turns),
        "output_tokens": sum(each.output_tokens for each in turns),
        "cost_usd": None if None in costs else sum(filter(None, costs), 0.0),
    }


def _queue_sample(log: Log, turn: Turn, arguments: dict[str, Any]) -> None:
    rows.new_row(
        Delivery.Kind.DEFERRED,
        log.agent,
        CHANNEL,
        {"arguments": arguments, "state": json.loads(turn.channel_state or "{}")},
        name="sample",
        handler="evals.experiments.samples:take",
        summary=f"{arguments['experiment']}: {arguments['variant']}",
        principal=turn.sender or log.owner,
        session_id=log.id,
        lane=f"{log.id}/{CHANNEL}/{arguments['experiment']}",
    ).save()
    rows.notify_on_commit()
