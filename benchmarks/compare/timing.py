"""The measures that need only a server and turns. Each gives one sample."""

import asyncio
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.compare import dialects, load, usage, workload
from benchmarks.compare.launch import Launcher, Running
from benchmarks.compare.load import Plan, standard_turn
from benchmarks.compare.model import Json
from benchmarks.compare.servers import Unavailable

AT_ONCE = 32
WORD_MS = 20
PACED_8 = Plan(clients=8, turns=16, delay_ms=WORD_MS)
PACED_64 = Plan(clients=64, turns=64, delay_ms=WORD_MS)
PACED_200 = Plan(clients=200, turns=200, delay_ms=WORD_MS)
HEAVY = Plan(clients=4, turns=16, turns_per_session=16, message=workload.HEAVY_QUESTION)
EARLY_TURN, LATE_TURN = 5, 100

_WARM_UP_SECONDS = 2
_LONG_SESSIONS = 3
_NEIGHBOURS = 2
_QUIET_CORES, _QUIET_SECONDS, _QUIET_TRIES = 0.1, 0.1, 20


@dataclass(frozen=True)
class Size:
    seconds: float = 8
    events: int = 1_000_000
    streams: int = 5_000
    approvals: int = 10_000


async def warm_up(running: Running, clients: int = AT_ONCE) -> None:
    """One turn alone does the lazy imports, and the rest fill the pools."""
    try:
        await standard_turn(running.conversation())
    except load.FAILURES as error:
        raise Unavailable(f"Its first turn failed: {load.describe(error)}") from None
    outcome = await load.run(running.conversation, Plan(clients, _WARM_UP_SECONDS))
    if not outcome.timings:
        raise Unavailable(f"Every turn of the warm-up failed: {next(iter(outcome.errors))}")
    await _until_quiet(running)


async def _until_quiet(running: Running) -> None:
    """Work that a server puts off belongs to the turns that caused it, and not to the next ones."""
    for _ in range(_QUIET_TRIES):
        before = usage.cpu_seconds(running.process)
        await asyncio.sleep(_QUIET_SECONDS)
        if usage.cpu_seconds(running.process) - before < _QUIET_CORES * _QUIET_SECONDS:
            return


async def metered(
    running: Running,
    plan: Plan,
    new_conversation: Callable[[], dialects.Conversation] | None = None,
) -> Json:
    """Run a plan, and add who used the CPU meanwhile."""
    services = running.site.services
    postmaster = services and services.postmaster()

    def clocks() -> tuple[float, ...]:
        database = services.cpu_seconds(postmaster) if services and postmaster else 0
        return usage.cpu_seconds(running.process), database, usage.machine_cpu_seconds()

    before, began, client = clocks(), time.perf_counter(), -time.process_time()
    outcome = await load.run(new_conversation or running.conversation, plan)
    client += time.process_time()
    await _until_quiet(running)
    server, database, machine = (b - a for a, b in zip(before, clocks(), strict=True))
    if running.site.launcher.server.role == "direct":
        # The process is the model, and the client does what stands in for a server's work.
        server, client = client, 0
    if not (turns := len(outcome.timings)):
        return outcome.figures()
    return outcome.figures() | {
        "cpu_ms": (server + database) * 1000 / turns,
        "database_cpu_ms": database * 1000 / turns,
        "client_cpu_ms": client * 1000 / turns,
        # The model, and whatever else disturbed the run.
        "other_cores": max(0, machine - server - database - client) / (time.perf_counter() - began),
        "rss_mb": usage.total(running.process, lambda process: process.memory_info().rss) / 1e6,
    }


async def throughput(running: Running, size: Size) -> Json:
    return await metered(running, Plan(AT_ONCE, size.seconds))


async def latency(running: Running, size: Size) -> Json:
    server = running.site.launcher.server
    dialect = server.first_text_dialect or server.dialect
    return await metered(running, Plan(1, size.seconds / 4), lambda: dialect(running.http))


async def paced(plan: Plan, running: Running, size: Size) -> Json:
    return await metered(running, plan)


async def heavy(running: Running, size: Size) -> Json:
    """The model refuses a heavy turn that lacks any of the tools or of the history."""
    sessions = [running.conversation() for _ in range(HEAVY.clients)]
    for message in workload.HEAVY_HISTORY:
        await asyncio.gather(*(load.turn(session, message) for session in sessions))
    await load.turn(sessions[0], HEAVY.message)  # The first call of each tool.
    await _until_quiet(running)
    # After a failed turn, a client takes a new session, which the model then refuses.
    plan = replace(HEAVY, seconds=size.seconds / 2)
    return await metered(running, plan, lambda: (sessions or [running.conversation()]).pop())


async def long_session(running: Running, size: Size) -> Json:
    """Turns 98 to 102 of a session alternate with 3 to 7 of another, so drift hits both alike."""
    early, late = [], []
    async with dialects.client(running.site.launcher.model_url) as model:
        for _ in range(_LONG_SESSIONS):
            old, young = running.conversation(), running.conversation()
            for conversation, turn in ((old, LATE_TURN), (young, EARLY_TURN)):
                for _ in range(turn - _NEIGHBOURS - 1):
                    await standard_turn(conversation)
            for _ in range(2 * _NEIGHBOURS + 1):
                early.append((await standard_turn(young)).total_ms)
                late.append((await standard_turn(old)).total_ms)
        async with model.get("/") as reply:
            messages = (await reply.json())["messages"]
    # A turn adds four messages, and the last prompt lacks only its own answer.
    if messages < 4 * (LATE_TURN + _NEIGHBOURS) - 1:
        raise Unavailable(f"The model was sent {messages} messages, and not the whole history.")
    return {"early_ms": statistics.median(early), "late_ms": statistics.median(late)}


async def startup(launcher: Launcher, size: Size) -> Json:
    """The first turn is timed too, since a server can put work off until then."""
    figures = {}
    with launcher.new_site() as site:
        for start in ("first_start", "restart"):
            async with site.run() as running:
                turn = await standard_turn(running.conversation())
            figures[f"{start}_s"] = running.ready_seconds
            figures[f"{start}_turn_ms"] = turn.total_ms
    return figures
