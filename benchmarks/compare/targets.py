"""The ratios that agentserve is held to, each worked out from one run."""

from dataclasses import dataclass

from benchmarks.compare.results import Results, Series, number
from benchmarks.compare.servers import AGNO, AI_SDK, DIRECT, OURS, OURS_ON_SERVICES, SERVERS
from benchmarks.compare.timing import EARLY_TURN, LATE_TURN, Size

# A stream whose usual gap is longer than this looks jerky, whatever CPU it saves.
SMOOTH_GAP_MS = 100
# A peer that is this far behind the best one cannot become the best by another sample.
_CONTENDING = 1.5

BEST_PEER, ITSELF, NOTHING = "the best peer", "itself", "nothing"


@dataclass(frozen=True)
class Target:
    title: str
    measure: str
    figure: str
    unit: str
    # A server's name, or one of the three above.
    against: str
    # A ratio that is only shown has no limit.
    limit: float | None = None
    higher_is_better: bool = False
    server: str = OURS.name
    own_figure: str = ""
    # Figures that may not be higher than they were before.
    constant: tuple[str, ...] = ()
    smooth: bool = False

    def show(self, score: float) -> str:
        return f"{number(score)} {self.unit}" if self.against == NOTHING else f"{number(score)}x"


def targets(size: Size) -> list[Target]:
    rate = ("throughput", "turns_per_s", "turns/s")
    return [
        Target(
            "CPU a turn, 64 paced sessions, against a client that only reads the model",
            *("paced-64", "cpu_ms", "ms", DIRECT.name, 3),
            smooth=True,
        ),
        Target(
            "CPU a turn, 8 paced sessions, against the leanest peer",
            *("paced-8", "cpu_ms", "ms", BEST_PEER, 0.33),
            smooth=True,
        ),
        Target(
            "200 paced sessions: p99 turn time against a client that only reads the model",
            *("paced-200", "p99_ms", "ms", DIRECT.name, 1.25),
        ),
        Target(
            "200 paced sessions: median first text against the fastest peer",
            *("paced-200", "first_text_ms", "ms", BEST_PEER, 0.7),
        ),
        Target(
            "Turns a second, unpaced, against Agno", *(*rate, AGNO.name, 10), higher_is_better=True
        ),
        Target(
            "Turns a second, unpaced, against the AI SDK, which stores nothing",
            *(*rate, AI_SDK.name, 4),
            higher_is_better=True,
        ),
        Target(
            "First text, one at a time, against the fastest peer",
            *("latency", "first_text_ms", "ms", BEST_PEER, 0.8),
        ),
        Target(
            f"Turn {LATE_TURN} against turn {EARLY_TURN}",
            *("long-session", "late_ms", "ms", ITSELF, 1.2),
            own_figure="early_ms",
        ),
        Target(
            "Turns a second on PostgreSQL against SQLite",
            *(*rate, OURS.name, 0.9),
            higher_is_better=True,
            server=OURS_ON_SERVICES.name,
        ),
        Target("CPU a heavy turn against the leanest peer", *("heavy", "cpu_ms", "ms", BEST_PEER)),
        Target(
            f"Turns a second with {size.events:,} stored events against an empty database",
            *("stored", "full_turns_per_s", "turns/s", ITSELF, 0.8),
            higher_is_better=True,
            own_figure="empty_turns_per_s",
        ),
        Target(
            f"RSS with {size.streams:,} idle streams and {size.approvals:,} parked approvals",
            *("idle", "rss_mb", "MB", NOTHING, 400),
            constant=("threads", "connections"),
        ),
        Target(
            "First start to ready, against the fastest peer",
            *("startup", "first_start_s", "s", BEST_PEER),
        ),
        Target(
            "Restart to ready, against the fastest peer", *("startup", "restart_s", "s", BEST_PEER)
        ),
    ]


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: float | None
    against: str
    score: float | None
    # Why the target does not hold.
    faults: list[str]


def verdicts(results: Results) -> list[Verdict]:
    """One for each target whose server took part in its measure."""
    return [
        _judge(target, everyone)
        for target in targets(results.size)
        if target.server in (everyone := results.series.get(target.measure, {}))
    ]


def decides_a_ratio(results: Results, measure: str, server: str) -> bool:
    """Whether another sample of this server could change the table."""
    everyone = results.series[measure]
    if SERVERS[server].role == "ours" and OURS.name not in everyone:
        return True
    for target in targets(results.size):
        if target.measure != measure:
            continue
        if server in (target.server, target.against):
            return True
        medians = _medians(target, everyone)
        if server in medians and medians[server] <= _CONTENDING * min(medians.values()):
            return True
    return False


def _judge(target: Target, everyone: dict[str, Series]) -> Verdict:
    own = everyone[target.server]
    ours = own.median(target.figure)
    baseline, against = _baseline(target, everyone, own)
    score = ours / baseline if ours is not None and baseline else None
    faults = _faults(target, own)
    if score is not None and (limit := target.limit):
        missed = score < limit if target.higher_is_better else score > limit
        faults += [f"past {target.show(limit)}"] if missed else []
    return Verdict(target, ours, against, score, faults)


def _baseline(target: Target, everyone: dict[str, Series], own: Series) -> tuple[float | None, str]:
    if target.against == NOTHING:
        changes = (
            f"{name} {number(own.median(f'{name}_before'))} to {number(own.median(name))}"
            for name in target.constant
        )
        return 1, ", ".join(changes) if own.samples else ""
    if target.against == ITSELF:
        value = own.median(target.own_figure)
        return value, f"{number(value)} {target.unit}" if value else ""
    if not (medians := _medians(target, everyone)):
        return None, ""
    best = min(medians, key=medians.__getitem__)
    said = f"{number(medians[best])} {target.unit} ({best})"
    if target.against == BEST_PEER:
        usual = (name for name, each in SERVERS.items() if each.role == "peer" and each.by_default)
        if missing := [name for name in usual if name not in medians]:
            said += f", without {', '.join(missing)}"
    return medians[best], said


def _medians(target: Target, everyone: dict[str, Series]) -> dict[str, float]:
    """Of the servers that the ratio may be taken against. The best of several is the lowest."""
    return {
        name: value
        for name, series in everyone.items()
        if name == target.against or (target.against == BEST_PEER and SERVERS[name].role == "peer")
        if (value := series.median(target.figure))
    }


def _faults(target: Target, own: Series) -> list[str]:
    """No ratio makes up for these."""
    faults = [
        f"{name} grew"
        for name in target.constant
        if any(sample[name] > sample[f"{name}_before"] for sample in own.samples)
    ]
    if target.smooth and (gap := own.median("gap_ms") or 0) > SMOOTH_GAP_MS:
        faults.append(f"its text came in gaps of {number(gap)} ms")
    if own.errors:
        faults.append(f"{own.errors} errors")
    if own.failures:
        faults.append("it failed")
    return faults
