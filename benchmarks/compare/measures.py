"""The list of measures: who takes part in each, and which of its figures are shown."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.compare import idle, stored, timing
from benchmarks.compare.launch import Launcher, Running
from benchmarks.compare.load import Plan
from benchmarks.compare.model import HEAVY_CALLS, HEAVY_CHARS, HEAVY_TOOLS, Json
from benchmarks.compare.servers import Role, Server
from benchmarks.compare.workload import Workload


@dataclass(frozen=True)
class Measure:
    title: str
    columns: dict[str, str]
    roles: tuple[Role, ...] = ("ours",)
    # It has one of these. The first shares a warm server with the measures of the same workload.
    on_running: Callable[[Running, timing.Size], Awaitable[Json]] | None = None
    on_its_own: Callable[[Launcher, timing.Size], Awaitable[Json]] | None = None
    workload: Workload = "standard"
    # Its first sample is thrown away, having compiled the bytecode and filled the file cache.
    rehearsed: bool = False
    # It counts what a busy minute does not change, and a sample takes minutes.
    once: bool = False

    def includes(self, server: Server) -> bool:
        return server.role in self.roles and (self.workload != "heavy" or server.has_heavy_agent)


_CPU = {"cpu_ms": "CPU ms a turn"}
_TIMES = {"p99_ms": "p99 ms", "p50_ms": "p50 ms", "first_text_ms": "First text ms"}
_SMOOTHNESS = {"gap_ms": "Usual gap ms", "longest_gap_ms": "Longest gap ms", "pieces": "Pieces"}
_NOISE = {"client_cpu_ms": "Client's CPU ms", "other_cores": "Other cores busy"}


def _paced(plan: Plan, columns: dict[str, str], *roles: Role) -> Measure:
    title = f"{plan.clients} sessions, a word every {plan.delay_ms} ms"
    return Measure(title, columns | _SMOOTHNESS | _NOISE, roles, partial(timing.paced, plan))


# A server goes through them in this order. The unpaced load comes first, since it warms up a
# compiler best, and the load that a server may not recover from comes last.
MEASURES = {
    "throughput": Measure(
        f"{timing.AT_ONCE} turns at once, unpaced",
        {
            "turns_per_s": "Turns/s",
            **_CPU,
            "database_cpu_ms": "Of that, database",
            "p50_ms": "p50 ms",
            "p99_ms": "p99 ms",
            "rss_mb": "RSS MB",
            **_NOISE,
        },
        ("ours", "peer"),
        timing.throughput,
    ),
    "latency": Measure(
        "One turn at a time, unpaced",
        {"first_text_ms": "First text ms", "p50_ms": "Whole turn ms", **_CPU},
        ("ours", "peer"),
        timing.latency,
    ),
    "long-session": Measure(
        "A long session",
        {"early_ms": f"Turn {timing.EARLY_TURN} ms", "late_ms": f"Turn {timing.LATE_TURN} ms"},
        on_running=timing.long_session,
    ),
    "paced-8": _paced(timing.PACED_8, _CPU | _TIMES, "ours", "peer"),
    "paced-64": _paced(timing.PACED_64, _CPU | _TIMES, "ours", "direct"),
    "paced-200": _paced(timing.PACED_200, _TIMES | _CPU, "ours", "peer", "direct"),
    "heavy": Measure(
        f"The heavy turn: {HEAVY_TOOLS} tools, {HEAVY_CHARS // 1000} kB of history "
        f"and {HEAVY_CALLS} calls, unpaced",
        {**_CPU, "turns_per_s": "Turns/s", "p50_ms": "p50 ms", "turns": "Turns done"},
        ("ours", "peer"),
        timing.heavy,
        workload="heavy",
    ),
    "stored": Measure(
        "A full database",
        {
            "empty_turns_per_s": "Turns/s, empty",
            "full_turns_per_s": "Turns/s, full",
            "events": "Events",
        },
        on_its_own=stored.full_against_empty,
    ),
    "idle": Measure(
        "Idle streams and parked approvals",
        {
            "rss_mb_before": "RSS MB before",
            "rss_mb": "RSS MB after",
            "pss_mb_before": "PSS MB before",
            "pss_mb": "PSS MB after",
            "threads_before": "Threads before",
            "threads": "Threads after",
            "connections_before": "Connections before",
            "connections": "Connections after",
            "idle_cores": "Cores busy",
        },
        on_its_own=idle.waiting_cost,
        once=True,
    ),
    "startup": Measure(
        "Start to ready",
        {
            "first_start_s": "First start s",
            "first_start_turn_ms": "Its first turn ms",
            "restart_s": "Restart s",
            "restart_turn_ms": "The turn after it ms",
        },
        roles=("ours", "peer"),
        on_its_own=timing.startup,
        rehearsed=True,
    ),
}
BY_DEFAULT = [name for name, measure in MEASURES.items() if measure.on_running]
