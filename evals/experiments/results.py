"""Compares each variant with the baseline, with confidence intervals."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from agentserve.sdk.experiments import SAMPLE_SIZE, Experiment
from evals import statistics
from evals.experiments.variant_totals import VariantTotals
from evals.statistics import CONFIDENCE, Interval, SampleStats

Kind = Literal["rate", "time", "cost", "number"]
Verdict = Literal[
    "baseline",
    "too little data",
    "price unknown",
    "within noise",
    "better",
    "worse",
    "higher",
    "lower",
]

Better = Literal["less", "more", "neither"]

# Title, kind, and which way is better.
_BUILT_IN: dict[str, tuple[str, Kind, Better]] = {
    "failures": ("Failure rate", "rate", "less"),
    "time": ("Time per turn", "time", "less"),
    "tokens": ("Tokens per turn", "number", "neither"),
    "cost": ("Cost per turn", "cost", "less"),
    "session_turns": ("Turns per session", "number", "neither"),
    "session_cost": ("Cost per session", "cost", "less"),
    "rated_up": ("Rated up", "rate", "more"),
}
# With fewer prices known, a cost would be mostly that of the turns which failed early.
_LEAST_PRICED = 0.99


@dataclass(frozen=True)
class Figure:
    variant: str
    count: int
    verdict: Verdict
    interval: Interval | None = None
    difference: Interval | None = None


@dataclass(frozen=True)
class Measure:
    title: str
    kind: Kind
    derived: bool
    figures: list[Figure]


@dataclass(frozen=True)
class ExperimentResults:
    arms: dict[str, VariantTotals]
    """The baseline is the first."""
    measures: list[Measure]
    sample_size: int

    @property
    def findings(self) -> list[tuple[Measure, Figure]]:
        told = ("better", "worse", "higher", "lower")
        return [(m, each) for m in self.measures for each in m.figures if each.verdict in told]

    @property
    def has_ratings(self) -> bool:
        return any(arm.rated_up or arm.rated_down for arm in self.arms.values())

    @property
    def has_enough(self) -> bool:
        return any(each.difference for measure in self.measures for each in measure.figures)


def compare(found: dict[str, VariantTotals], experiment: Experiment | None) -> ExperimentResults:
    """`experiment` is None once its file is gone."""
    known = experiment.variants if experiment else [each for each in found if each == "control"]
    arms = {name: found.get(name) or VariantTotals() for name in (*known, *sorted(found))}
    recorded = sorted({name for arm in arms.values() for name in arm.derived})
    metrics = list(experiment.derive) if experiment else recorded
    built_in = dict(_BUILT_IN)
    if not any("rated_up" in arm.measures for arm in arms.values()):
        del built_in["rated_up"]
    # Bonferroni: among many comparisons, one would otherwise stand out by chance.
    comparisons = max(len(arms) - 1, 1) * (len(built_in) + len(metrics))
    least = experiment.sample_size if experiment else SAMPLE_SIZE
    judge = _Comparer(least, 1 - (1 - CONFIDENCE) / comparisons)
    unpriced = {name for name, arm in arms.items() if arm.priced < _LEAST_PRICED * arm.turns}
    measures = []
    for key, (title, kind, better) in built_in.items():
        samples = {name: arm.measures.get(key) for name, arm in arms.items()}
        unknown = unpriced if kind == "cost" else set()
        figures = judge.figures(samples, kind, better, unknown)
        measures.append(Measure(title, kind, False, [_not_below_zero(each) for each in figures]))
    for metric in metrics:
        kind = "number" if any(metric in arm.numeric for arm in arms.values()) else "rate"
        samples = {name: arm.derived.get(metric) for name, arm in arms.items()}
        measures.append(Measure(metric, kind, True, judge.figures(samples, kind, "neither", set())))
    return ExperimentResults(arms, measures, least)


@dataclass(frozen=True)
class _Comparer:
    least: int
    confidence: float

    def figures(
        self,
        samples: dict[str, SampleStats | None],
        kind: Kind,
        better: Better,
        unknown: set[str],
    ) -> list[Figure]:
        figures = []
        first = next(iter(samples), "")
        for name, sample in samples.items():
            baseline, difference = samples[first], None
            verdict: Verdict = "baseline" if name == first else "too little data"
            if {name, first} & unknown:
                verdict = "price unknown" if name != first or name in unknown else verdict
            elif name != first and sample and baseline:
                difference = self._difference(baseline, sample, kind)
            if difference:
                verdict = _verdict(difference, better)
            interval = _interval(sample, kind) if sample and name not in unknown else None
            figures.append(
                Figure(name, sample.count if sample else 0, verdict, interval, difference)
            )
        return figures

    def _difference(self, old: SampleStats, new: SampleStats, kind: Kind) -> Interval | None:
        if min(old.count, new.count) < self.least:
            return None
        if kind == "rate":
            return statistics.rate_difference(_rate(old), _rate(new), confidence=self.confidence)
        if math.isclose(old.mean, new.mean):  # Sums of one constant differ in their last digits.
            new = replace(new, mean=old.mean)
        return statistics.mean_difference(old, new, confidence=self.confidence)


def _interval(sample: SampleStats, kind: Kind) -> Interval:
    return statistics.rate(*_rate(sample)) if kind == "rate" else statistics.mean(sample)


def _rate(sample: SampleStats) -> tuple[float, float]:
    """A unit's share varies no more than one yes or no does, so Wilson's errs on the wide side."""
    return sample.mean * sample.count, sample.count


def _verdict(difference: Interval, better: Better) -> Verdict:
    if difference.within_noise:
        return "within noise"
    if better != "neither":
        return "better" if (difference.estimate < 0) == (better == "less") else "worse"
    return "lower" if difference.estimate < 0 else "higher"


def _not_below_zero(figure: Figure) -> Figure:
    if figure.interval and figure.interval.low and figure.interval.low < 0:
        return replace(figure, interval=replace(figure.interval, low=0.0))
    return figure
