"""Runs a new generation's smoke evals for `agentserve.deployments.gate`, and gives the verdict."""

from typing import Any

from agentserve.deployments import gate
from agentserve.deployments.models import Generation
from evals.models import Run
from evals.results import CaseResult
from evals.runs import job, records

_MOST_STARTS = 3
_MOST_NAMED = 20
_MOST_CHARS = 300


def start_smoke_evals(generation: Generation, actor: str) -> None:
    request = {"tags": [gate.TAG], "timeoutMs": None}
    slug, number = generation.deployment.slug, generation.number
    _start(slug, number, actor, request)


def report_verdict(run: Run, **signal: Any) -> None:
    if run.origin != Run.Origin.GATE:
        return
    slug, number = run.agent, int(run.generation)
    if run.status == Run.Status.INTERRUPTED and _may_start_again(run):
        gate.add_to_log(
            slug, number, "The evals were interrupted. None of them writes, so they run again"
        )
        _start(slug, number, run.started_by, run.request)
        return
    results = records.result_of(run).results
    failed = [case for case in results if not case.ok]
    for case in failed[:_MOST_NAMED]:
        gate.add_to_log(slug, number, f"FAIL {case.id}: {cause_of(case)}", indent=True)
    if results:
        gate.add_to_log(slug, number, f"{len(results) - len(failed)} of {len(run.cases)} passed")
    if run.status == Run.Status.FAILED:
        more = f" And {len(failed) - 1} more." if failed[1:] else ""
        failure = f"The {gate.TAG} eval {failed[0].id} failed: {cause_of(failed[0])}{more}"
    elif run.status != Run.Status.PASSED:
        failure = f"The {gate.TAG} evals gave no verdict. {run.problem}"
    else:
        failure = ""
    gate.record_verdict(slug, number, failure)


def _start(slug: str, number: int, actor: str, request: dict[str, Any]) -> None:
    run = job.queue(slug, actor, request, origin=Run.Origin.GATE, generation=str(number))
    gate.add_to_log(slug, number, f"Eval run {run.id}: {records.page_path(run)}")


def _may_start_again(run: Run) -> bool:
    starts = Run.objects.filter(agent=run.agent, origin=run.origin, generation=run.generation)
    return not any(case["live"] for case in run.cases) and starts.count() < _MOST_STARTS


def cause_of(case: CaseResult) -> str:
    attempt = next(attempt for attempt in case.attempts if not attempt.ok)
    if check := next((check for check in attempt.checks if not check.ok), None):
        expected, actual = check.expected[:_MOST_CHARS], check.actual[:_MOST_CHARS]
        return f"{check.name}. Expected: {expected}. Got: {actual.removesuffix('.')}."
    return (attempt.error or "It checks nothing.")[: 2 * _MOST_CHARS]
