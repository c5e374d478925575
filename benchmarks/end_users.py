"""Measures what one user's flood does to another, and what a user's token adds to a turn.

    python -m benchmarks.end_users

In a flood, one user's 64 connections each start a turn as soon as the last ends or is refused,
while other users send one turn at a time. Floods alternate with quiet spells, with the default
limits and with the rate limit lifted. A user's share is a number of turns a second, so the ratio
rises on a busy machine. For CPU time, rounds alternate between a loopback caller, users with tokens
from the server, and users with JWTs.

It exits with 1 if a flood doubles another user's median time to first text, or a turn with a
user's token takes 10% more CPU than a loopback one.
"""

import argparse
import asyncio
import random
import secrets
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import aiohttp
import jwt

from benchmarks.compare import dialects, load, usage
from benchmarks.compare.launch import Launcher, Running
from benchmarks.compare.servers import AGENTS, DIRECT, OURS, STATE_AND_PORT

_FIRST_TEXT_RATIO, _CPU_RATIO = 2, 1.1
_KEY = "a key for a benchmark, whose data is thrown away after it"
_LIMITS = {"limited": "", "unlimited": "limits.turns_per_user_minute = 1_000_000"}
_TITLES = {"limited": "Default limits", "unlimited": "Rate limit lifted"}
_CPU_CLIENTS = 8
# Enough that no user's share of the node slows a round down.
_CPU_USERS = 100


class Chat(dialects.Agentserve):
    """A conversation with either agent. With no token it is the loopback caller's."""

    def __init__(self, http: aiohttp.ClientSession, agent: str, token: str = "") -> None:
        super().__init__(http)
        self.sessions = f"/{agent}/v1/session"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def session_ids(self, status: str) -> list[str]:
        path = f"{self.sessions}s?status={status}"
        async with self.http.get(path, headers=self.headers) as reply:
            return [session["sessionId"] for session in (await reply.json())["sessions"]]


def _new_user(agent: str) -> str:
    claims = {"sub": secrets.token_hex(8), "aud": agent, "exp": int(time.time()) + 3600}
    return jwt.encode(claims, _KEY)


def _agent_files() -> Iterator[tuple[str, str]]:
    """The standard turn's agent, once with each of the limits."""
    source = AGENTS / "weather"
    for slug, limits in _LIMITS.items():
        for path in ("agent/instructions.md", "agent/tools/get_weather.py"):
            yield f"agents/{slug}/{path}", (source / path).read_text()
        settings = (source / "agent/agent.toml").read_text()
        yield f"agents/{slug}/agent/agent.toml", f'{settings}users.secret = "USERS_KEY"\n{limits}\n'


@asynccontextmanager
async def _serving() -> AsyncIterator[Running]:
    server = replace(
        OURS,
        arguments=("-m", "agentserve", "serve", "--dir", "agents", *STATE_AND_PORT),
        env={"USERS_KEY": _KEY},
        files=dict(_agent_files()),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        async with (
            Launcher(DIRECT, folder, folder / "model.log").fresh() as model,
            Launcher(server, folder, folder / "server.log", model.url).fresh() as running,
        ):
            for agent in list(_LIMITS) * 5:
                await load.standard_turn(Chat(running.http, agent, _new_user(agent)))
            yield running


async def _first_texts(http: aiohttp.ClientSession, agent: str, seconds: float) -> list[float]:
    """Each turn is a new user's. The pauses are random, so as not to keep step with a flood."""
    found: list[float] = []
    until = time.perf_counter() + seconds
    while not found or time.perf_counter() < until:
        await asyncio.sleep(random.uniform(0, 0.1))
        found.append((await load.standard_turn(Chat(http, agent, _new_user(agent)))).first_text_ms)
    return found


@asynccontextmanager
async def _flood(
    http: aiohttp.ClientSession, agent: str, clients: int, counts: Counter[str]
) -> AsyncIterator[None]:
    """One user's clients each start a turn as their last one ends or is refused."""
    token = _new_user(agent)

    async def client() -> None:
        while True:
            chat = Chat(http, agent, token)
            try:
                await chat.submit("Weather in Paris?")
                counts["accepted"] += 1
                async with await chat.stream(until="idle") as reply:
                    await reply.read()
            except aiohttp.ClientResponseError as error:
                if error.status != 429:
                    raise
                counts["refused"] += 1

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(client()) for _ in range(clients)]
        yield
        for task in tasks:
            task.cancel()
    # The next quiet round must not meet what is still queued.
    user = Chat(http, agent, token)
    while left := await user.session_ids("queued") + await user.session_ids("running"):
        for session_id in left:
            await user.post(f"{user.sessions}/{session_id}/stop", {})


async def _floods(running: Running, rounds: int, seconds: float, clients: int) -> list[bool]:
    held = []
    _print_row("Median ms to first text", "quiet", "flooded", "ratio", "p95", "accepted", "429s")
    for agent, title in _TITLES.items():
        quiet: list[float] = []
        flooded: list[float] = []
        counts: Counter[str] = Counter()
        for _ in range(rounds):
            quiet += await _first_texts(running.http, agent, seconds / 2)
            async with _flood(running.http, agent, clients, counts):
                flooded += await _first_texts(running.http, agent, seconds)
        before, during = statistics.median(quiet), statistics.median(flooded)
        slow = sorted(flooded)[int(0.95 * len(flooded))]
        cells = (before, during, during / before, slow, counts["accepted"], counts["refused"])
        _print_row(title, *cells)
        held.append(during / before <= _FIRST_TEXT_RATIO)
    return held


async def _cpu_ms(running: Running, tokens: Iterator[str], turns: int) -> float:
    before = usage.cpu_seconds(running.process)
    plan = load.Plan(_CPU_CLIENTS, turns=turns)
    result = await load.run(lambda: Chat(running.http, "unlimited", next(tokens)), plan)
    if result.errors:
        raise RuntimeError(f"Turns failed: {dict(result.errors)}")
    return (usage.cpu_seconds(running.process) - before) * 1000 / turns


async def _cpu(running: Running, rounds: int, turns: int) -> list[bool]:
    minter = Chat(running.http, "unlimited")
    paths = (f"/unlimited/v1/users/u{number}/token" for number in range(_CPU_USERS))
    callers: Mapping[str, Iterator[str]] = {
        "loopback": cycle([""]),
        "A token from the server": cycle([(await minter.post(p, {}))["token"] for p in paths]),
        "The team's own JWT": cycle([_new_user("unlimited") for _ in range(_CPU_USERS)]),
    }
    samples: dict[str, list[float]] = {name: [] for name in callers}
    for number in range(rounds + 1):
        # The order is reversed in every other round, so that drift hits all alike.
        for name in list(callers)[:: -1 if number % 2 else 1]:
            samples[name].append(await _cpu_ms(running, callers[name], turns))
    means = {name: statistics.mean(found[1:]) for name, found in samples.items()}  # Less a warm-up.
    loopback = means.pop("loopback")
    _print_row("ms of CPU a turn", "loopback", "user", "ratio")
    for title, cpu in means.items():
        _print_row(title, loopback, cpu, cpu / loopback)
    return [cpu / loopback < _CPU_RATIO for cpu in means.values()]


def _print_row(title: str, *cells: object) -> None:
    shown = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{title:<26}", *(f"{text:>9}" for text in shown), flush=True)


async def _measure(given: argparse.Namespace) -> list[bool]:
    held = []
    async with _serving() as running:
        if given.only != "cpu":
            held += await _floods(running, given.rounds, given.seconds, given.clients)
        if given.only != "flood":
            held += await _cpu(running, 4 * given.rounds, given.turns)
    return held


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=["flood", "cpu"])
    parser.add_argument("--rounds", type=int, default=2, help="floods of each kind")
    parser.add_argument("--seconds", type=float, default=5, help="how long a flood lasts")
    parser.add_argument("--clients", type=int, default=64, help="the flooding user's connections")
    parser.add_argument("--turns", type=int, default=64, help="turns in a round of the CPU measure")
    given = parser.parse_args()
    if min(given.rounds, given.seconds, given.clients, given.turns) <= 0:
        parser.error("--rounds, --seconds, --clients and --turns must be above 0")
    return 0 if all(asyncio.run(_measure(given))) else 1


if __name__ == "__main__":
    sys.exit(main())
