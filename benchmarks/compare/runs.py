"""Takes the servers through the measures, or holds one under load for a profiler."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.compare import load, timing
from benchmarks.compare.launch import Launcher, Running
from benchmarks.compare.measures import MEASURES, Measure
from benchmarks.compare.model import Json
from benchmarks.compare.results import Results, Series, number
from benchmarks.compare.servers import SERVERS, Unavailable
from benchmarks.compare.targets import decides_a_ratio


@dataclass
class WarmServer:
    """Keeps a server running from one measure to the next, while they share a workload."""

    launcher: Launcher
    stack: AsyncExitStack
    running: Running | None = None

    async def sample(self, measure: Measure, size: timing.Size) -> Json:
        running, self.running = self.running, None
        if measure.on_its_own:
            await self.stack.aclose()
            return await measure.on_its_own(self.launcher, size)
        if not running or running.site.launcher.workload != measure.workload:
            await self.stack.aclose()
            launcher = replace(self.launcher, workload=measure.workload)
            running = await self.stack.enter_async_context(launcher.fresh())
            await timing.warm_up(running)
        assert measure.on_running
        figures = await measure.on_running(running, size)
        # A turn that failed may still be running, which would disturb the next measure.
        self.running = None if figures.get("errors") else running
        return figures


async def compare(
    launchers: dict[str, Launcher | Unavailable],
    measures: list[str],
    rounds: int,
    results: Results,
    save: Callable[[], None],
) -> None:
    """Servers take turns within each round, so that a slow minute does not fall on one alone."""
    for name, measure in MEASURES.items():
        if name in measures:
            results.series[name] = {s: Series() for s in launchers if measure.includes(SERVERS[s])}
    for this_round in range(1, rounds + 1):
        for server, launcher in launchers.items():
            due = [name for name in results.series if _is_due(results, name, server)]
            if isinstance(launcher, Unavailable):
                for name in due:
                    results.series[name][server].failures.append(str(launcher))
                continue
            async with AsyncExitStack() as stack:
                warm = WarmServer(launcher, stack)
                for name in due:
                    measure, series = MEASURES[name], results.series[name][server]
                    said = await _record(
                        measure, series, partial(warm.sample, measure, results.size)
                    )
                    print(f"{name} {this_round}/{rounds}, {server}: {said}", file=sys.stderr)
                    save()


def _is_due(results: Results, measure: str, server: str) -> bool:
    if (series := results.series[measure].get(server)) is None:
        return False
    if not (series.samples or series.failures):
        return True
    # With no turn done so far, each further try could take minutes to time out.
    worked = any(sample.get("turns", 1) for sample in series.samples)
    return worked and not MEASURES[measure].once and decides_a_ratio(results, measure, server)


async def _record(measure: Measure, series: Series, sample: Callable[[], Awaitable[Json]]) -> str:
    try:
        if measure.rehearsed and not series.samples:
            await sample()
        series.samples.append(await sample())
        return _summary(measure, series.samples[-1])
    except Unavailable as error:
        series.failures.append(str(error))
    except load.FAILURES as error:
        series.failures.append(load.describe(error))
    return series.failures[-1]


async def hold(launcher: Launcher, measure: Measure, size: timing.Size) -> None:
    assert measure.on_running
    async with replace(launcher, workload=measure.workload).fresh() as running:
        await timing.warm_up(running)
        pid = running.process.pid
        print(f"{launcher.server.name} has pid {pid}, at {running.url}. Ctrl-C ends the load.")
        print(f"py-spy record --pid {pid} --subprocesses --gil --duration 20", flush=True)
        while True:
            figures = await measure.on_running(running, size)
            print(_summary(measure, figures), flush=True)
            if figures.get("turns") == 0:
                raise Unavailable(f"No turn was completed; see {launcher.log}.")


def _summary(measure: Measure, sample: Json) -> str:
    figures = [f"{name}={number(sample.get(name))}" for name in measure.columns]
    errors = [f"[{count} times {kind}]" for kind, count in sample.get("error_kinds", {}).items()]
    return " ".join(figures + errors)
