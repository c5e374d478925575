"""Holds one node at half of its full paced load, and checks that nothing grows.

    python -m benchmarks.soak --minutes 60
    python -m benchmarks.soak --find-only
    python -m benchmarks.soak --minutes 2 --settling 0.5 --every 3 --full-load 40

It needs Linux. Finding the full load takes about three minutes, and needs an idle machine.
It exits with 1 if a figure grew after the settling time, a turn failed, or the run was cut short.
"""

import argparse
import asyncio
import json
import math
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import uvloop
from platformdirs import user_cache_path

from benchmarks.compare import machine, timing
from benchmarks.compare.launch import Launcher, Running
from benchmarks.compare.model import Json
from benchmarks.compare.servers import DIRECT, OURS, OURS_ON_SERVICES, Unavailable
from benchmarks.compare.services import Services
from benchmarks.soak import full_load, rules
from benchmarks.soak.sampling import Sampler
from benchmarks.soak.traffic import Traffic, with_gated_tool


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.soak",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--minutes", type=positive, default=60, help="how long the load is held; 60")
    add("--settling", type=positive, default=10, help="minutes in which figures may grow; 10")
    add("--every", type=positive, default=10, help="seconds between samples; 10")
    add("--full-load", type=positive, metavar="RATE", help="turns a second, if already found")
    add("--find-only", action="store_true", help="stop after finding the full load")
    add("--postgres", action="store_true", help="use DATABASE_URL and REDIS_URL, not SQLite")
    add("--out", type=Path, help="the samples' folder; a new one in benchmarks/results")
    options = parser.parse_args()
    if (options.minutes - options.settling) * 60 < 6 * options.every:
        parser.error("--minutes must leave room for six samples after --settling")
    results = Path(__file__).parent.parent / "results"
    options.out = (options.out or results / time.strftime("soak-%Y%m%d-%H%M%S")).resolve()
    options.cache = user_cache_path("agentserve") / "benchmark"
    return options


async def hold(server: Running, model: Running, options: argparse.Namespace) -> None:
    traffic = Traffic(server.http, timing.WORD_MS)
    sampler = Sampler(server, model, traffic)
    turns = asyncio.create_task(traffic.run(options.full_load / 2, options.minutes * 60))
    try:
        with (options.out / "samples.ndjson").open("w") as file:
            while not turns.done():
                await asyncio.wait([turns], timeout=options.every)
                if server.process.status() == psutil.STATUS_ZOMBIE:
                    raise Unavailable(f"The server exited; see {server.site.launcher.log}.")
                sample = sampler.take()
                # While the last turns end, the load is lower and would hide growth.
                if sample["minute"] > options.minutes:
                    sample = {name: sample[name] for name in ("minute", "done", "errors")}
                print(json.dumps(sample), file=file, flush=True)
        await turns
    finally:
        turns.cancel()


async def soak(options: argparse.Namespace) -> None:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with Launcher(DIRECT, options.cache, options.out / "model.log").fresh() as model:
        server = with_gated_tool(OURS_ON_SERVICES if options.postgres else OURS)
        services = Services.from_environment() if options.postgres else None
        launcher = Launcher(server, options.cache, options.out / "server.log", model.url, services)
        if not options.full_load:
            # On a server of its own, since the memory left by an overload would hide a leak.
            async with launcher.fresh() as running:
                await timing.warm_up(running)
                traffic = Traffic(running.http, timing.WORD_MS)
                options.full_load = await full_load.find(partial(full_load.keeps_up, traffic))
        print(f"The full load is {options.full_load:g} turns a second.", flush=True)
        if options.find_only:
            return
        async with launcher.fresh() as running:
            await timing.warm_up(running)
            print(f"The server has pid {running.process.pid}. See {options.out}", flush=True)
            await hold(running, model, options)


def report(options: argparse.Namespace, about: dict[str, str]) -> bool:
    lines = (options.out / "samples.ndjson").read_text().splitlines()
    samples: list[Json] = list(map(json.loads, lines))
    judgement = rules.judge(samples, options.settling)
    about["Database"] = "PostgreSQL and Redis" if options.postgres else "SQLite"
    about["Load"] = f"{options.full_load / 2:g} turns a second for {options.minutes:g} minutes"
    facts = "\n".join(f"- {name}: {fact}" for name, fact in about.items())
    (options.out / "results.md").write_text(text := f"# Soak\n\n{facts}\n\n{judgement.text}")
    print(text)
    return not judgement.faults


def main() -> int:
    options = parse()
    if sys.platform != "linux":
        sys.exit("This benchmark reads /proc, so it needs Linux.")
    machine.lift_open_file_limit()
    for folder in (options.out, options.cache):
        folder.mkdir(parents=True, exist_ok=True)
    about = machine.describe(options.cache)
    try:
        uvloop.run(soak(options))
    except (Unavailable, KeyboardInterrupt, asyncio.CancelledError) as error:
        about["Incomplete"] = str(error) or "The run was interrupted."
    if options.find_only or not (options.out / "samples.ndjson").exists():
        sys.exit(about.get("Incomplete"))
    return 0 if report(options, about) and "Incomplete" not in about else 1


if __name__ == "__main__":
    sys.exit(main())
