"""Gives a new session its variants. It runs in the writer, with the session's first events."""

import json
from collections.abc import Sequence
from typing import Any

from agentserve.loader import Project
from evals.experiments.models import Enrolment
from sessions.log.transaction import Log


def enrol(log: Log, project: Project, eligible: Sequence[str], **signal: Any) -> None:
    joined: list[Enrolment] = []
    taken: set[str] = set()
    for name in eligible:
        experiment = project.experiments.get(name)
        if experiment is None or taken & experiment.takes_over:
            continue
        by_caller = experiment.split.by == "caller"
        # All that one conversation asks of a peer is one draw.
        drawn = {"agent": log.agent, "experiment": name}
        drawn["unit"] = log.owner if by_caller else log.top_id
        variant = experiment.draw(json.dumps(list(drawn.values())))
        if variant is None:
            continue
        if by_caller or log.parent_id:
            open_ones = [each for each, share in experiment.shares.items() if share]
            earlier = Enrolment.objects.filter(variant__in=open_ones, **drawn).order_by("variant")
            variant = earlier.values_list("variant", flat=True).first() or variant
        taken |= experiment.takes_over
        joined.append(Enrolment(session_id=log.id, variant=variant, **drawn))
    if joined:
        log.abs = json.dumps({each.experiment: each.variant for each in joined})
    if not log.dry_run:
        Enrolment.objects.bulk_create(joined)


def erase_agent(slug: str, **signal: Any) -> None:
    while batch := list(Enrolment.objects.filter(agent=slug).values_list("id", flat=True)[:500]):
        Enrolment.objects.filter(id__in=batch).delete()
