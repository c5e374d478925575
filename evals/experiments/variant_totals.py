"""Reads an experiment's figures from the database, summed for each variant.

The turns of one session are alike, and so are the sessions of one caller. So each unit that was
drawn for gives one number, its own average, however much it talked.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from django.db import connection
from django.db.models import Count

from evals.experiments.models import Enrolment, Metric
from evals.statistics import SampleStats

# What is averaged, and over what.
MEASURES = {
    "failures": ("failures", "turns"),
    "time": ("run_ms", "turns"),
    "tokens": ("tokens", "turns"),
    "cost": ("cost_usd", "priced"),
    "session_turns": ("turns", "CASE WHEN turns > 0 THEN 1 ELSE 0 END"),
    "session_cost": ("cost_usd", "CASE WHEN priced > 0 THEN 1 ELSE 0 END"),
}
_UP = "CASE WHEN f.rating = 'up' THEN 1 ELSE 0 END"


@dataclass
class VariantTotals:
    """One variant's figures."""

    units: int = 0
    sessions: int = 0
    turns: int = 0
    failures: int = 0
    priced: int = 0
    rated_up: int = 0
    rated_down: int = 0
    measures: dict[str, SampleStats] = field(default_factory=dict)
    derived: dict[str, SampleStats] = field(default_factory=dict)
    numeric: set[str] = field(default_factory=set)
    """The derived metrics that were ever something other than True or False."""


def enrolled() -> dict[tuple[str, str], int]:
    counted = Enrolment.objects.values_list("agent", "experiment").annotate(sessions=Count("*"))
    return {(agent, name): sessions for agent, name, sessions in counted}


def has_results(agent: str, experiment: str) -> bool:
    return Enrolment.objects.filter(agent=agent, experiment=experiment).exists()


def totals_by_variant(
    agent: str, experiment: str, since: datetime | None = None
) -> dict[str, VariantTotals]:
    """`since` leaves out the sessions that began before it."""
    start = connection.ops.adapt_datetimefield_value(since or datetime.fromtimestamp(0, UTC))
    own = Enrolment.objects.filter(agent=agent, experiment=experiment)
    names = Metric.objects.filter(enrolment__agent=agent, enrolment__experiment=experiment)
    metrics = list(names.values_list("name", flat=True).distinct())
    return {
        variant: _Reader([agent, experiment, variant, start]).arm(metrics)
        for variant in own.values_list("variant", flat=True).distinct()
    }


@dataclass(frozen=True)
class _Reader:
    """A query for each variant and metric follows an index, where one for all would sort."""

    chosen: list[str | None]

    def arm(self, metrics: list[str]) -> VariantTotals:
        counts = ["1", "turns", "failures", "priced"]
        totals, summaries = self._read("", [], counts, list(MEASURES.values()))
        units, sessions, turns, failures, priced = totals
        arm = VariantTotals(units, sessions, turns, failures, priced)
        arm.measures = {name: each for name, each in zip(MEASURES, summaries, strict=True) if each}
        join = "JOIN agent_sessions_feedback f ON f.session_id = e.session_id"
        (_, ratings, arm.rated_up), [share] = self._read(join, [], ["1", _UP], [(_UP, "1")])
        arm.rated_down = ratings - arm.rated_up
        if share:
            arm.measures["rated_up"] = share
        for name in metrics:
            join = "JOIN experiments_metric m ON m.enrolment_id = e.id AND m.name = %s"
            (_, numbers), [summary] = self._read(join, [name], ["numbers"], [("total", "m.turns")])
            if summary:
                arm.derived[name] = summary
            if numbers:
                arm.numeric.add(name)
        return arm

    def _read(
        self, join: str, values: list[str], counts: list[str], averages: list[tuple[str, str]]
    ) -> tuple[list[int], list[SampleStats | None]]:
        """Return the number of units and the sums of `counts`, then a summary of each average."""
        inner = [f"SUM({each}) AS c{n}" for n, each in enumerate(counts)]
        outer = ["COUNT(*)", *(f"SUM(c{n})" for n in range(len(counts)))]
        for n, (amount, over) in enumerate(averages):
            top = f"CAST(SUM({amount}) AS DOUBLE PRECISION)"
            inner.append(f"{top} / NULLIF(SUM({over}), 0) AS a{n}")
            outer.append(f"COUNT(a{n}), SUM(a{n}), SUM(a{n} * a{n})")
        with connection.cursor() as cursor:
            cursor.execute(
                f"SELECT {', '.join(outer)} FROM ("
                f"SELECT {', '.join(inner)} FROM experiments_enrolment e {join} "
                "WHERE e.agent = %s AND experiment = %s AND variant = %s AND created_at >= %s "
                "GROUP BY unit) units",
                [*values, *self.chosen],
            )
            row, first = cursor.fetchone(), 1 + len(counts)
        summaries = [_summary(*row[n : n + 3]) for n in range(first, len(row), 3)]
        return [int(each or 0) for each in row[:first]], summaries


def _summary(count: int, total: float, squares: float) -> SampleStats | None:
    if not count:
        return None
    spread = max(squares - total * total / count, 0.0)
    return SampleStats(count, total / count, spread / (count - 1) if count > 1 else 0.0)
