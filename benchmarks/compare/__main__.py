"""Runs agentserve and its peers in turn on the standard turn, and writes a table and a plot.

    python -m benchmarks.compare
    python -m benchmarks.compare --only paced-8 --servers agentserve agno --repeats 1
    python -m benchmarks.compare --hold paced-64

It needs Linux, and Node 24 or newer on PATH for Mastra, eve and the AI SDK.
Aegra and agentserve-postgres get a scratch database on the PostgreSQL at
DATABASE_URL and on the Redis at REDIS_URL, by default those on this machine's standard ports.
It exits with 1 if a server could not be measured, a turn of agentserve failed, or a ratio is
past its limit.
"""

import argparse
import asyncio
import signal
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import uvloop
from platformdirs import user_cache_path

from benchmarks.compare import environments, machine, report, runs
from benchmarks.compare.launch import Launcher
from benchmarks.compare.measures import BY_DEFAULT, MEASURES
from benchmarks.compare.results import Results
from benchmarks.compare.servers import DIRECT, SERVERS, Server, Unavailable
from benchmarks.compare.services import Services
from benchmarks.compare.targets import verdicts
from benchmarks.compare.timing import Size


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, usual = parser.add_argument, [name for name in SERVERS if SERVERS[name].by_default]
    add(
        "--only",
        nargs="+",
        choices=MEASURES,
        default=BY_DEFAULT,
        metavar="MEASURE",
        help=f"any of {', '.join(MEASURES)}; by default the first {len(BY_DEFAULT)}",
    )
    add(
        "--servers",
        nargs="+",
        choices=SERVERS,
        default=usual,
        metavar="SERVER",
        help=f"any of {', '.join(SERVERS)}; by default the first {len(usual)}",
    )
    for flag, default, meaning in (
        ("--repeats", 3, "samples of each figure that a ratio depends on"),
        ("--seconds", Size.seconds, "length of a throughput run"),
        ("--events", Size.events, "events in the full database"),
        ("--streams", Size.streams, "idle streams"),
        ("--approvals", Size.approvals, "parked approvals"),
    ):
        add(flag, type=positive, default=default, metavar="N", help=f"{meaning}; {default:,}")
    add(
        "--hold",
        nargs="?",
        const="throughput",
        choices=BY_DEFAULT,
        help="keep the first server under this load until Ctrl-C or SIGTERM, for a profiler",
    )
    add(
        "--env",
        type=variable,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a variable for agentserve, which otherwise runs with its defaults",
    )
    add("--out", type=Path, help="the report's folder; a new one in benchmarks/results")
    add(
        "--cache",
        type=Path,
        default=user_cache_path("agentserve") / "benchmark",
        help="where the peers are installed, and where every server keeps its data",
    )
    options = parser.parse_args()
    if options.streams > options.approvals:
        parser.error("each stream follows a parked session, so --streams cannot exceed --approvals")
    if options.hold:
        options.servers = options.servers[:1]
    elif DIRECT.name not in options.servers:
        options.servers.append(DIRECT.name)  # It takes part only where a ratio is against it.
    results = Path(__file__).parent.parent / "results"
    options.out = (options.out or results / time.strftime("%Y%m%d-%H%M%S")).resolve()
    options.cache = options.cache.resolve()
    return options


def prepare(
    server: Server, options: argparse.Namespace, results: Results, model_url: str
) -> Launcher:
    if server.role == "ours":
        server = replace(server, env={**server.env, **dict(options.env)})
    launcher = Launcher(
        server,
        scratch=options.cache,
        log=options.out / f"{server.name}.log",
        model_url=model_url,
        services=Services.from_environment() if server.uses_services else None,
    )
    if server.role != "peer":
        return launcher
    installed = environments.install(server, options.cache)
    results.about[server.name] = installed.version
    return replace(launcher, interpreter=installed.interpreter, installed=installed.folder)


async def measure(options: argparse.Namespace, results: Results) -> None:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with prepare(DIRECT, options, results, "").fresh() as model:
        if options.hold:
            launcher = prepare(SERVERS[options.servers[0]], options, results, model.url)
            await runs.hold(launcher, MEASURES[options.hold], results.size)
        launchers: dict[str, Launcher | Unavailable] = {}
        for server in map(SERVERS.__getitem__, options.servers):
            if not any(MEASURES[name].includes(server) for name in options.only):
                continue
            try:
                launchers[server.name] = prepare(server, options, results, model.url)
            except Unavailable as error:
                print(f"{server.name}: {error}", file=sys.stderr)
                launchers[server.name] = error
        save = partial(report.write, results, options.out)
        await runs.compare(launchers, options.only, options.repeats, results, save)


def main() -> int:
    options = parse()
    if sys.platform != "linux":
        sys.exit("This benchmark reads /proc, so it needs Linux.")
    machine.lift_open_file_limit()
    for folder in (options.out, options.cache):
        folder.mkdir(parents=True, exist_ok=True)
    about = machine.describe(options.cache) | {
        "Settings": " ".join(map("=".join, options.env)) or "the defaults",
        "Rounds": f"{options.repeats}, with throughput runs of {options.seconds} s",
    }
    size = Size(options.seconds, options.events, options.streams, options.approvals)
    results = Results(about, size)
    try:
        # On asyncio's own loop, `direct` would cost more than it has to.
        uvloop.run(measure(options, results))
    except Unavailable as error:
        sys.exit(str(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        if options.hold:
            return 0
        results.about["Incomplete"] = "the run was interrupted"
    report.write(results, options.out)
    print(report.markdown(results))
    print(f"Written to {options.out}", file=sys.stderr)
    failed = any(
        series.failures or (series.errors and SERVERS[server].role == "ours")
        for everyone in results.series.values()
        for server, series in everyone.items()
    )
    missed = any(verdict.faults for verdict in verdicts(results))
    return 1 if failed or missed or "Incomplete" in results.about else 0


if __name__ == "__main__":
    sys.exit(main())
