"""The comparison benchmark's own parts, against a real server. Nothing here is timed."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import aiohttp
import pytest

from agentserve.state import DATABASE_FILE
from agentserve.testing import call, say
from benchmarks.compare import dialects, environments, load, stored, timing, workload
from benchmarks.compare.launch import Launcher
from benchmarks.compare.model import FORECAST, TEXT
from benchmarks.compare.results import Results, Series
from benchmarks.compare.servers import AGENTS, DIRECT, OURS, Unavailable
from benchmarks.compare.targets import decides_a_ratio, verdicts


@pytest.fixture
def launcher(tmp_path):
    return lambda server, model_url="": Launcher(server, tmp_path, tmp_path / "log", model_url)


def select(site, query):
    with closing(sqlite3.connect(site.folder / "state" / DATABASE_FILE)) as database:
        return database.execute(query).fetchall()


def results_of(measure, **samples):
    everyone = {name.replace("_", "-"): Series([sample]) for name, sample in samples.items()}
    return Results({}, timing.Size(), {measure: everyone})


@pytest.mark.sqlite
def test_the_standard_turn_completes_on_a_filled_database(launcher):
    async def drive():
        async with launcher(DIRECT).fresh() as model:
            with launcher(OURS, model.url).new_site() as site:
                assert await stored.fill(site, events=500) >= 500
                [(copy, owner)] = select(
                    site, "SELECT id, owner FROM agent_sessions_session ORDER BY id LIMIT 1"
                )
                token = workload.user_token(int(owner.rpartition("-")[2]))
                async with site.run() as running:
                    events = await running.http.get(
                        f"/weather/v1/session/{copy}/events",
                        headers={"Authorization": f"Bearer {token}"},
                    )
                    assert TEXT in await events.text()
                    plan = load.Plan(clients=2, turns=6, delay_ms=1, turns_per_session=2)
                    return await load.run(running.conversation, plan)

    outcome = asyncio.run(drive())

    assert (len(outcome.timings), outcome.errors) == (6, {})


@pytest.mark.sqlite
def test_each_call_of_a_heavy_turn_is_charged_to_an_end_user(launcher):
    async def drive():
        async with (
            launcher(DIRECT).fresh() as model,
            replace(launcher(OURS, model.url), workload="heavy").fresh() as running,
        ):
            conversation = running.conversation()
            for message in (*workload.HEAVY_HISTORY, workload.HEAVY_QUESTION):
                await load.turn(conversation, message)
            return select(running.site, "SELECT sender, usd FROM agent_sessions_spend")

    calls = asyncio.run(drive())

    assert len(calls) == len(workload.HEAVY_HISTORY) + 6
    [(sender, usd)] = set(calls)
    assert sender.startswith("person:user-")
    assert usd == pytest.approx((20 * 3 + 200 * 15) / 1e6)


def test_the_model_refuses_a_turn_with_part_of_the_work_left_out(launcher):
    def user(text):
        return {"role": "user", "content": text}

    heavy, history = user(workload.HEAVY_QUESTION), [user("x" * 100_000)]
    requests = [
        ([*history, heavy], 30),
        ([*history, heavy], 29),
        ([heavy], 30),
        ([user("Weather?"), {"role": "tool", "content": FORECAST}], 1),
        ([user("Weather?"), {"role": "tool", "content": "No such tool"}], 1),
    ]

    async def status(http, messages, tools):
        body = {"stream": True, "messages": messages, "tools": [{}] * tools}
        try:
            async with http.post("/v1/chat/completions", json=body) as reply:
                return reply.status
        except aiohttp.ClientResponseError as error:
            return error.status

    async def drive():
        async with launcher(DIRECT).fresh() as model:
            return [await status(model.http, *request) for request in requests]

    assert asyncio.run(drive()) == [200, 400, 400, 200, 400]


def test_a_jerky_stream_misses_its_target_however_little_cpu_it_takes():
    def faults(gap_ms):
        ours = {"cpu_ms": 10, "gap_ms": gap_ms}
        [verdict] = verdicts(results_of("paced-64", agentserve=ours, direct={"cpu_ms": 10}))
        return verdict.faults

    assert faults(80) == []
    assert faults(250) == ["its text came in gaps of 250 ms"]


def test_a_ratio_is_against_the_best_peer_and_only_contenders_are_measured_again():
    cpu = {"agentserve": 50, "agno": 200, "ai_sdk": 160, "eve": 500}
    results = results_of("paced-8", **{name: {"cpu_ms": ms} for name, ms in cpu.items()})

    [verdict] = verdicts(results)

    assert verdict.score == 50 / 160
    assert verdict.against == "160 ms (ai-sdk), without pydantic-ai, mastra"
    again = [
        name for name in results.series["paced-8"] if decides_a_ratio(results, "paced-8", name)
    ]
    assert again == ["agentserve", "agno", "ai-sdk"]


def test_a_node_that_is_too_old_is_named(tmp_path, monkeypatch):
    for program in ("node", "npm"):
        (tmp_path / program).write_text("#!/bin/sh\necho v20.11.1\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(Unavailable, match=r"needs Node 24 or newer.*is Node 20\.11\.1"):
        environments.find_node()


def test_a_reply_with_one_wrong_word_is_an_error(own_site, model):
    site = own_site(AGENTS / "weather")
    for text in (TEXT, TEXT.replace("w117", "w711")):
        model.add(call("get_weather", city="Paris"), say(text))

    async def drive():
        async with dialects.client(site.url) as http:
            return await load.run(lambda: dialects.Agentserve(http), load.Plan(clients=1, turns=2))

    outcome = asyncio.run(drive())

    assert len(outcome.timings) == 1
    assert outcome.errors == {"TurnError: incomplete or wrong text": 1}
