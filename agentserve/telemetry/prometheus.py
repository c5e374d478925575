"""The figures of /metrics, in Prometheus's formats."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentserve.catalog import Mount, catalog
from agentserve.host.parent.status import HostStatus
from agentserve.telemetry.counters import tally
from agentserve.web.errors import DATABASE_DOWN
from channels_app.models import Delivery
from sessions.models import Approval, Turn

_TURN_STATES = {
    Turn.State.BEHIND: "behind",
    Turn.State.READY: "queued",
    Turn.State.RUNNING: "running",
    Turn.State.PARKED: "parked",
}
_HOST_FIGURES: tuple[tuple[str, str, Callable[[HostStatus], float]], ...] = (
    ("processes", "The agent's running hosts.", lambda it: len(it.memory_by_pid)),
    ("memory_bytes", "Their memory, with what they started.", lambda it: it.memory_bytes),
    ("memory_limit_bytes", "The limit of each.", lambda it: it.memory_limit_mb * 2**20),
    ("cpu_seconds_total", "Their CPU time, with what they started.", lambda it: it.cpu_seconds),
    ("restarts_total", "Hosts that died or were replaced.", lambda it: it.restarts),
    ("blocks_total", "Times that a host's loop was blocked.", lambda it: it.blocks),
    ("backing_off", "Whether the host keeps failing.", lambda it: it.is_backing_off),
    ("confined", "Whether the host is confined.", lambda it: it.confined),
)

ByWorker = dict[str, list[Any] | None]
"""What `export_own` gave in each worker, by its number. None if it did not answer."""

_gather: Callable[[], ByWorker] | None = None


def gather_with(gather: Callable[[], ByWorker] | None) -> None:
    """Under `--workers` a scrape reaches any one of them, which has to ask the others."""
    global _gather
    _gather = gather


class MetricsCollector(Collector):
    """Only open rows are read, each kind through an index, however many closed ones there are."""

    def __init__(self, mounts: Mapping[str, Mount]) -> None:
        self.mounts = mounts

    def collect(self) -> Iterator[Metric]:
        yield from self._of_workers(_gather()) if _gather else self.of_process()
        try:
            present = list(self._present())
        except DATABASE_DOWN:
            present = []
        yield from present
        yield _database_up(bool(present))

    def of_process(self) -> Iterator[Metric]:
        up = _gauge("agent_up", "Whether the agent has loaded and is not stopped.")
        for slug, mount in self.mounts.items():
            up.add_metric([slug], mount.project is not None and not mount.stopped)
        yield up
        yield from self._totals()
        yield from self._hosts()
        yield from ProcessCollector(registry=None).collect()

    def _of_workers(self, exports: ByWorker) -> Iterator[Metric]:
        """Label each worker's series. A sum would fall whenever one of them restarts."""
        about = "Whether the worker is serving, and gave its figures."
        up = GaugeMetricFamily("agentserve_worker_up", about, labels=["worker"])
        families: dict[str, Metric] = {}
        for worker, export in exports.items():
            up.add_metric([worker], export is not None)
            for name, about, kind, samples in export or ():
                family = families.setdefault(name, Metric(name, about, kind))
                for sample, labels, value in samples:
                    if "agent" not in labels or labels["agent"] in self.mounts:
                        family.add_sample(sample, labels | {"worker": worker}, value)
        yield up
        yield from families.values()

    def _totals(self) -> Iterator[Metric]:
        for slug in self.mounts:  # A series that first appears at 1 shows no increase.
            tally.turns.labels(slug, "completed")
        for family in tally.registry.collect():
            family.samples = [
                each
                for each in family.samples
                if each.labels["agent"] in self.mounts and not each.name.endswith("_created")
            ]
            yield family

    def _hosts(self) -> Iterator[Metric]:
        reports = {slug: it for slug, it in catalog.host_reports().items() if slug in self.mounts}
        for name, about, read in _HOST_FIGURES:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"agentserve_host_{name}", about, labels=["agent"])
            for slug, status in reports.items():
                family.add_metric([slug], read(status))
            yield family

    def _present(self) -> Iterator[Metric]:
        turns = Turn.objects.filter(state__in=_TURN_STATES).values_list("agent", "state")
        yield self._counts("open_turns", "Turns that have not ended.", "state", _TURN_STATES, turns)
        pending = Approval.objects.filter(decision="").values_list("session__agent", "kind")
        kinds = {kind: kind.value for kind in Approval.Kind}
        yield self._counts("open_requests", "Waits for a person.", "kind", kinds, pending)
        states = {each: each.value for each in (*Delivery.OPEN, Delivery.Status.FAILED)}
        rows = Delivery.objects.filter(status__in=states).values_list("agent", "status")
        yield self._counts("deliveries", "Deliveries that are not done.", "status", states, rows)
        ready = Turn.objects.filter(state=Turn.State.READY, started_at=None)
        oldest = dict(ready.values_list("agent").annotate(Min("created_at")))
        waited, now = _gauge("queue_wait_seconds", "Age of the oldest queued turn."), timezone.now()
        for slug in self.mounts:
            waited.add_metric([slug], max((now - oldest.get(slug, now)).total_seconds(), 0))
        yield waited

    def _counts(
        self, name: str, about: str, label: str, words: Mapping[Any, str], rows: QuerySet[Any, Any]
    ) -> Metric:
        counts = {(slug, value): n for slug, value, n in rows.order_by().annotate(n=Count("*"))}
        gauge = _gauge(name, about, label)
        for slug in self.mounts:
            for value, word in words.items():
                gauge.add_metric([slug, word], counts.get((slug, value), 0))
        return gauge


class OutageCollector(Collector):
    """What a caller gets whose credential cannot be checked. `/readyz` tells anyone as much."""

    def collect(self) -> Iterator[Metric]:
        yield _database_up(False)


def export_own() -> list[Any]:
    """Return this process's own figures, for all agents, in a form that JSON can carry."""
    families = MetricsCollector({mount.slug: mount for mount in catalog.listed()}).of_process()
    return [
        (it.name, it.documentation, it.type, [(s.name, s.labels, s.value) for s in it.samples])
        for it in families
    ]


def _database_up(up: bool) -> Metric:
    return GaugeMetricFamily("agentserve_database_up", "Whether the database could be read.", up)


def _gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"agentserve_{name}", about, labels=["agent", *labels])
