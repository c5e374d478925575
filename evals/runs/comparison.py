"""Whether one run did better than another, case by case. It needs no Django."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal

from agentserve.sdk.events import Wire
from evals import statistics
from evals.results import Attempt, RunResult

Verdict = Literal["better", "worse", "broke", "fixed", "noise", "same"]

MEASURES: dict[str, Callable[[Attempt], float | None]] = {
    "toolCalls": lambda attempt: len(attempt.tool_calls),
    "durationMs": lambda attempt: attempt.duration_ms,
    "tokens": lambda attempt: attempt.usage.input_tokens + attempt.usage.output_tokens,
    "costUsd": lambda attempt: attempt.cost_usd,
}


class Change(Wire):
    """`low` and `high` bound `after - before` with 95% confidence, where the data allows."""

    before: float
    after: float
    low: float | None
    high: float | None
    within_noise: bool


class PassCounts(Wire):
    passes: int
    attempts: int


class CaseOutcome(Wire):
    """`broke` and `fixed` flipped in every attempt, in too few to rule out noise.

    A measure is a mean per attempt, and None if a price is unknown.
    """

    id: str
    verdict: Verdict
    before: PassCounts
    after: PassCounts
    pass_rate: Change
    measures: dict[str, Change | None]
    metrics: dict[str, Change]

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("worse", "broke")


class Comparison(Wire):
    """`overall` covers the cases that both runs have, and is None if there are none."""

    regressed: bool
    regressions: list[str]
    overall: CaseOutcome | None
    cases: list[CaseOutcome]
    only_before: list[str]
    only_after: list[str]


def compare(before: RunResult, after: RunResult, *, strict: bool = False) -> Comparison:
    """With `strict`, a fall that may be noise is a regression too."""
    old, new = (
        {case.id: case.attempts for case in run.results if case.attempts} for run in (before, after)
    )
    cases = [_case(id, old[id], new[id]) for id in sorted(old.keys() & new.keys())]
    overall = _overall(cases) if cases else None
    regressions = [
        case.id
        for case in cases
        if case.is_regression or (strict and case.pass_rate.after < case.pass_rate.before)
    ]
    return Comparison(
        # Many small falls can be noise one by one, and not together.
        regressed=bool(regressions or (overall and overall.is_regression)),
        regressions=regressions,
        overall=overall,
        cases=cases,
        only_before=sorted(old.keys() - new.keys()),
        only_after=sorted(new.keys() - old.keys()),
    )


def _case(id: str, old: Sequence[Attempt], new: Sequence[Attempt]) -> CaseOutcome:
    before, after = (PassCounts(passes=sum(a.ok for a in s), attempts=len(s)) for s in (old, new))
    measures = {}
    for name, read in MEASURES.items():
        was, now = ([n for a in side if (n := read(a)) is not None] for side in (old, new))
        measures[name] = _means(was, now) if len(was + now) == len(old) + len(new) else None
    metrics = {}
    for name in sorted({name for attempt in old for name in attempt.metrics}):
        was, now = ([a.metrics[name] for a in side if name in a.metrics] for side in (old, new))
        if now:
            metrics[name] = _means(was, now)
    return _outcome(id, before, after, measures, metrics)


def _overall(cases: Sequence[CaseOutcome]) -> CaseOutcome:
    if len(cases) == 1:
        return cases[0].model_copy(update={"id": ""})
    before, after = (
        PassCounts(passes=sum(t.passes for t in side), attempts=sum(t.attempts for t in side))
        for side in ([case.before for case in cases], [case.after for case in cases])
    )
    measures = {}
    for name in MEASURES:
        known = [change for case in cases if (change := case.measures[name])]
        measures[name] = _paired(known) if len(known) == len(cases) else None
    return _outcome("", before, after, measures, {})


def _outcome(
    id: str,
    before: PassCounts,
    after: PassCounts,
    measures: dict[str, Change | None],
    metrics: dict[str, Change],
) -> CaseOutcome:
    old, new = (before.passes, before.attempts), (after.passes, after.attempts)
    rate = _change(old[0] / old[1], new[0] / new[1], statistics.rate_difference(old, new))
    return CaseOutcome(
        id=id,
        verdict=_verdict(rate),
        before=before,
        after=after,
        pass_rate=rate,
        measures=measures,
        metrics=metrics,
    )


def _verdict(rate: Change) -> Verdict:
    if rate.before == rate.after:
        return "same"
    if not rate.within_noise:
        return "better" if rate.after > rate.before else "worse"
    if {rate.before, rate.after} == {0, 1}:
        return "fixed" if rate.after else "broke"
    return "noise"


def _means(before: Sequence[float], after: Sequence[float]) -> Change:
    old, new = statistics.SampleStats.of(before), statistics.SampleStats.of(after)
    return _change(old.mean, new.mean, statistics.mean_difference(old, new))


def _paired(changes: Sequence[Change]) -> Change:
    """Cases differ from one another far more than runs do, so each is set against itself."""
    shift = statistics.mean(change.after - change.before for change in changes)
    before, after = fmean(c.before for c in changes), fmean(c.after for c in changes)
    return _change(before, after, shift)


def _change(before: float, after: float, difference: statistics.Interval) -> Change:
    return Change(
        before=before,
        after=after,
        low=difference.low,
        high=difference.high,
        within_noise=difference.within_noise,
    )
