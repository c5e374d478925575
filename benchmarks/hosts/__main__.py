"""Measures what a host adds to a tool call, and the memory that hosts take.

    python -m benchmarks.hosts

One agent is loaded twice, into this process and into a host. Rounds of calls alternate between the
two, and the figure is the difference of their medians. Memory is PSS, because forked hosts share
most of their pages. It is read for one idle host, and for a server with 50 deployed agents, 10 s
after the last has gone live and 10 s after a restart.

It exits with 1 if a call adds 1 ms, an idle host takes 60 MB, or a server whose deployed agents
have no traffic takes 400 MB.
"""

import argparse
import asyncio
import sys

from benchmarks.compare.model import Json
from benchmarks.compare.timing import AT_ONCE
from benchmarks.hosts import memory, tool_calls

_ADDED_MS, _IDLE_HOST_MB, _SERVER_MB = 1, 60, 400


def _print_row(title: str, *cells: object) -> None:
    shown = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{title:<44}", *(f"{text:>10}" for text in shown), flush=True)


async def _calls(calls: int, rounds: int) -> list[bool]:
    held = []
    _print_row("ms a call", "time, here", "in a host", "added", "CPU, here", "in a host", "added")
    async with tool_calls.both_ways() as projects:
        for name, title in (("async_echo", "async def"), ("plain_echo", "def")):
            for at_once in (1, AT_ONCE):
                tools = [project.tools[name] for project in projects]
                here, hosted = await tool_calls.compare(tools, at_once, calls, rounds)
                wall, cpu = hosted.wall - here.wall, hosted.cpu - here.cpu
                cells = (here.wall, hosted.wall, wall, here.cpu, hosted.cpu, cpu)
                _print_row(f"{title}, {at_once} at once", *cells)
                held.append(max(wall, cpu) < _ADDED_MS)
    return held


def _memory(agents: int, rest_seconds: float) -> list[bool]:
    def show(title: str, found: Json, limit: float) -> bool:
        _print_row(title, found["pss_mb"], found["rss_mb"], found["processes"], limit)
        return bool(found["pss_mb"] < limit)

    _print_row("MB", "PSS", "RSS", "processes", "PSS limit")
    mounted = memory.idle_mounted_host()
    held = [show("An idle mounted host, with the fork server", mounted, _IDLE_HOST_MB)]
    found = memory.deployed(agents, rest_seconds)
    return [
        *held,
        show("An idle deployed host", found["idle_host"], _IDLE_HOST_MB),
        show(f"A server, after {agents} deploys", found["after_deploys"], _SERVER_MB),
        show("The same, after a restart", found["after_restart"], _SERVER_MB),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=["calls", "memory"])
    parser.add_argument("--calls", type=int, default=2000, help="calls in a round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--agents", type=int, default=50, help="agents to deploy")
    parser.add_argument("--rest", type=float, default=10, help="seconds before memory is read")
    given, held = parser.parse_args(), []
    if min(given.calls, given.rounds, given.agents) < 1 or given.rest < 0:
        parser.error("--calls, --rounds and --agents must be 1 or more, and --rest 0 or more")
    if given.only != "memory":
        held += asyncio.run(_calls(given.calls, given.rounds))
    if given.only != "calls":
        held += _memory(given.agents, given.rest)
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
