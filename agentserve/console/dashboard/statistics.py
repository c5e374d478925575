"""The dashboard's numbers, summed by the database from turns, spend, ratings and approvals."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from django.db.models import BigIntegerField, Count, F, FloatField, Func, Max, Q, Sum
from django.db.models.functions import Cast, Floor, Greatest, Ln

from sessions.models import Approval, Feedback, Spend, Turn

_NOW = {
    Turn.State.RUNNING: "running",
    Turn.State.READY: "queued",
    Turn.State.BEHIND: "queued",
    Turn.State.PARKED: "waiting",
}
_COMPLETED = Q(state=Turn.State.COMPLETED)
_FAILED = Q(state=Turn.State.FAILED)
# Run times within 5% of each other share a bin, so percentiles need no sort of every turn.
_BINS_PER_E = 20


class Span(NamedTuple):
    label: str
    step_seconds: int
    steps: int

    def since(self) -> datetime:
        return datetime.now(UTC) - timedelta(seconds=self.step_seconds * self.steps)

    def starts(self, since: datetime) -> range:
        """When each step begins, in Unix time. The span has only a part of the first and last."""
        step = self.step_seconds
        first = int(since.timestamp()) // step * step
        return range(first, first + step * (self.steps + 1), step)


SPANS = {
    "1h": Span("1 hour", 120, 30),
    "24h": Span("24 hours", 3600, 24),
    "7d": Span("7 days", 6 * 3600, 28),
    "30d": Span("30 days", 24 * 3600, 30),
}


@dataclass
class Totals:
    turns: int = 0
    completed: int = 0
    failures: int = 0
    completed_ms: int = 0
    tokens: int = 0
    known_usd: float = 0
    unpriced: int = 0
    rated_up: int = 0
    rated_down: int = 0

    @classmethod
    def of(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        return cls(*(sum(getattr(part, each.name) for part in parts) for each in fields(cls)))

    @property
    def mean_ms(self) -> int | None:
        return round(self.completed_ms / self.completed) if self.completed else None

    @property
    def ratings(self) -> int:
        return self.rated_up + self.rated_down

    @property
    def failure_percent(self) -> float:
        return 100 * self.failures / ((self.completed + self.failures) or 1)


@dataclass
class Activity:
    """One agent over a span. `run_times` holds each bin's longest time and its count."""

    steps: dict[int, Totals] = field(default_factory=dict)
    run_times: list[tuple[int, int]] = field(default_factory=list)

    @property
    def total(self) -> Totals:
        return Totals.of(self.steps.values())


@dataclass
class Decisions:
    """The approvals that ended in a span. `waits` has bins like those of `run_times`."""

    approved: int = 0
    denied: int = 0
    expired: int = 0
    waits: list[tuple[int, int]] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return self.approved + self.denied


class _UnixTime(Func):
    """Django's own truncation calls back into Python for every row on SQLite."""

    template = "FLOOR(DATE_PART('epoch', %(expressions)s))::bigint"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "CAST(STRFTIME('%%%%s', %(expressions)s) AS INTEGER)"
        return self.as_sql(compiler, connection, template=template)


def activity(since: datetime, starts: range) -> dict[str, Activity]:
    turns = Turn.objects.filter(direct=False, created_at__gte=since)
    agents: dict[str, Activity] = defaultdict(Activity)
    steps: Iterable[Any] = turns.values(
        "agent", step=_UnixTime("created_at") / starts.step
    ).annotate(
        turns=Count("*"),
        completed=Count("id", filter=_COMPLETED),
        failures=Count("id", filter=_FAILED & ~Q(failure="interrupted")),
        completed_ms=Sum("run_ms", filter=_COMPLETED, default=0),
    )
    for row in steps:
        agent, start = row.pop("agent"), row.pop("step") * starts.step
        agents[agent].steps[start] = Totals(**row)
    calls: Iterable[Any] = (
        Spend.objects.filter(at__gte=since)
        .values("agent", step=_UnixTime("at") / starts.step)
        .annotate(
            tokens=Sum(F("input_tokens") + F("output_tokens")),
            known_usd=Sum("usd", default=0),
            unpriced=Count("turn_uid", filter=Q(usd=None), distinct=True),
        )
    )
    for row in calls:
        tally = agents[row["agent"]].steps.setdefault(row["step"] * starts.step, Totals())
        tally.tokens, tally.known_usd = row["tokens"], row["known_usd"]
        tally.unpriced = row["unpriced"]
    ratings: Iterable[Any] = (
        Feedback.objects.filter(updated_at__gte=since)
        .values("agent", step=_UnixTime("updated_at") / starts.step)
        .annotate(ratings=Count("*"), up=Count("id", filter=Q(rating=Feedback.Rating.UP)))
    )
    for row in ratings:
        tally = agents[row["agent"]].steps.setdefault(row["step"] * starts.step, Totals())
        tally.rated_up, tally.rated_down = row["up"], row["ratings"] - row["up"]
    size = Floor(Ln(Cast("run_ms", FloatField()) + 1.0) * _BINS_PER_E)
    bins = turns.filter(_COMPLETED).values("agent", size=size)
    for found in bins.annotate(longest=Max("run_ms"), count=Count("*")):
        agents[found["agent"]].run_times.append((found["longest"], found["count"]))
    return dict(agents)


def decisions(since: datetime) -> dict[str, Decisions]:
    """By agent. A request that was cancelled or has expired had no answer to wait for."""
    # None expires before it is decided, so the index on the expiry leaves out the old ones.
    ended = Approval.objects.filter(
        decision__in=("approve", "deny", "expire"), expires_at__gte=since, decided_at__gte=since
    )
    seconds = Greatest(
        _UnixTime("decided_at") - _UnixTime("created_at"), 0, output_field=BigIntegerField()
    )
    size = Floor(Ln(Cast(seconds, FloatField()) + 1.0) * _BINS_PER_E)
    bins: Iterable[Any] = ended.values("session__agent", "decision", size=size).annotate(
        longest=Max(seconds), count=Count("*")
    )
    agents: dict[str, Decisions] = defaultdict(Decisions)
    for found in bins:
        tally, count = agents[found["session__agent"]], found["count"]
        if found["decision"] == "expire":
            tally.expired += count
            continue
        if found["decision"] == "deny":
            tally.denied += count
        else:
            tally.approved += count
        tally.waits.append((found["longest"] * 1000, count))
    return dict(agents)


def percentile(run_times: list[tuple[int, int]], percent: int) -> int | None:
    wanted, seen = sum(count for _, count in run_times) * percent, 0
    for longest, count in sorted(run_times):
        seen += count * 100
        if seen >= wanted:
            return longest
    return None


def right_now() -> dict[str, int]:
    counts = dict.fromkeys(_NOW.values(), 0)
    for state, count in (
        Turn.objects.filter(state__in=_NOW).values_list("state").annotate(Count("id"))
    ):
        counts[_NOW[Turn.State(state)]] += count
    return counts
