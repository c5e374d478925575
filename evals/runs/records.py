"""Reads stored runs."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from agentserve.catalog import catalog
from agentserve.web.errors import Refusal
from evals.models import Run, StoredAttempt
from evals.results import Attempt, CaseResult, RunResult
from evals.runs import actions, offline_runs, schemas
from evals.runs.comparison import compare

_VERDICTS = (Run.Status.PASSED, Run.Status.FAILED)
# The playground calls a run with no name by the end of its id.
_SHORT_ID = 6
_SUMS = {
    "attempts": Count("id"),
    "passes": Count("id", filter=Q(ok=True)),
    "priced": Count("cost_usd"),
    "time": Sum("duration_ms"),
    "used": Sum("tokens"),
    "cost": Sum("cost_usd"),
}


def runs_of(slug: str) -> QuerySet[Run]:
    actions.adopt_spooled()
    return Run.objects.filter(agent=slug).order_by("-id")


def page_of(slug: str, cursor: str, limit: int) -> tuple[list[Run], str | None]:
    runs = runs_of(slug).defer("request")
    found = list((runs.filter(id__lt=cursor) if cursor else runs)[: limit + 1])
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def find(slug: str, reference: str) -> Run:
    """A name gives its newest run. `latest` and `previous` count only runs with a verdict."""
    runs = runs_of(slug)
    if reference in offline_runs.RELATIVE:
        place = offline_runs.RELATIVE.index(reference)
        found = runs.filter(status__in=_VERDICTS)[place : place + 1]
    else:
        found = runs.filter(Q(id=reference) | Q(name=reference) & ~Q(name=""))[:1]
        if len(reference) == _SHORT_ID and not found:
            found = runs.filter(id__endswith=reference)[:1]
    if run := next(iter(found), None):
        return run
    advice = "`agentserve eval status` lists the runs."
    raise Refusal("not_found", f"{slug} has no eval run {reference[:100]!r}. {advice}")


def summarise(runs: Sequence[Run], origin: str) -> list[schemas.RunSummary]:
    rows = StoredAttempt.objects.filter(run__in=runs).values("run").annotate(**_SUMS)
    sums: dict[str, Any] = {row["run"]: dict(row) for row in rows}
    return [_summary(run, defaultdict(int, sums.get(run.id, {})), origin) for run in runs]


def result_of(run: Run) -> RunResult:
    """Cases with no attempt yet are left out, as in a cancelled run on the command line."""
    attempts = defaultdict(list)
    for data in run.attempts.values_list("data", flat=True):
        attempt = Attempt.model_validate(data)
        attempts[attempt.case_id].append(attempt)
    began = run.started_at or run.created_at
    return RunResult(
        agent=run.agent,
        generation=run.generation or None,
        mode=run.mode,
        repeat=run.repeat,
        started_at=began,
        duration_ms=round(((run.ended_at or timezone.now()) - began).total_seconds() * 1000),
        cancelled=run.status not in _VERDICTS,
        results=[
            CaseResult(
                id=case["id"], tags=case["tags"], attempts=sorted(ended, key=attrgetter("number"))
            )
            for case in run.cases
            if (ended := attempts[case["id"]])
        ],
    )


def compared(slug: str, before: str, after: str, origin: str) -> schemas.Compared:
    runs = find(slug, before), find(slug, after)
    old, new = summarise(runs, origin)
    return schemas.Compared(**dict(compare(*map(result_of, runs))), before=old, after=new)


def _summary(run: Run, sums: dict[str, float], origin: str) -> schemas.RunSummary:
    plain = ("id", "agent", "origin", "status", "mode", "repeat", "started_by")
    return schemas.RunSummary.model_validate(
        {name: getattr(run, name) for name in (*plain, "created_at", "ended_at")}
        | {name: getattr(run, name) or None for name in ("name", "problem", "generation")}
        | {
            "planned": len(run.cases) * run.repeat,
            "attempts": sums["attempts"],
            "passes": sums["passes"],
            "agent_ms": sums["time"],
            "tokens": sums["used"],
            "cost_usd": sums["cost"] if sums["priced"] == sums["attempts"] else None,
            "playground_url": f"{origin}{page_path(run)}",
        }
    )


def page_path(run: Run) -> str:
    return f"{catalog.playground_path(run.agent)}?view=evals&run={run.id}"
