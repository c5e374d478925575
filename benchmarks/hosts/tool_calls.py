"""Checks and runs one tool's calls in this process and in a host, in turn, as a server does."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import psutil

from agentserve import Context, Tool
from agentserve.harness.calls.checked import check_call
from agentserve.host.parent.host import Host
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.loader import Project, load
from benchmarks.compare import usage
from benchmarks.compare.servers import AGENTS

_AGENT = AGENTS / "echo"
_WARM_UP_CALLS = 200


@dataclass(frozen=True)
class Cost:
    """Of one call, in milliseconds."""

    wall: float
    cpu: float


@asynccontextmanager
async def both_ways() -> AsyncIterator[tuple[Project, Project]]:
    """The agent as imported into this process, and as a host runs it."""
    host = Host(_AGENT.name, HostSpec(), asyncio.get_running_loop(), import_seconds=60)
    try:
        yield load(_AGENT), await asyncio.to_thread(load, _AGENT, host=host)
    finally:
        host.kill("The benchmark has ended.")


async def compare(tools: list[Tool], at_once: int, calls: int, rounds: int) -> list[Cost]:
    """Each tool's median over the rounds. They alternate, so that drift hits all alike."""
    for tool in tools:
        await _round(tool, at_once, _WARM_UP_CALLS)
    samples = [[await _round(tool, at_once, calls) for tool in tools] for _ in range(rounds)]
    return [
        Cost(statistics.median(c.wall for c in costs), statistics.median(c.cpu for c in costs))
        for costs in zip(*samples, strict=True)
    ]


async def _round(tool: Tool, at_once: int, calls: int) -> Cost:
    numbers = iter(range(calls))

    async def caller() -> None:
        for number in numbers:
            text = f"call {number}"
            checked = await check_call(tool, {"text": text})
            outcome = await checked.run(Context(), max_output=10_000)
            if (outcome.status, outcome.output) != ("completed", text):
                raise RuntimeError(f"{tool.name} answered {outcome}")

    cpu, began = usage.cpu_seconds(psutil.Process()), time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(at_once)))
    wall = time.perf_counter() - began
    cpu = usage.cpu_seconds(psutil.Process()) - cpu
    return Cost(wall * 1000 / calls, cpu * 1000 / calls)
