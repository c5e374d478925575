"""The soak's traffic against a real server, and its rules. Nothing here is timed."""

import asyncio

import pytest

from benchmarks.compare.launch import Launcher
from benchmarks.compare.servers import DIRECT, OURS, Unavailable
from benchmarks.soak import full_load, rules
from benchmarks.soak.sampling import Sampler
from benchmarks.soak.traffic import MIX, Traffic, with_gated_tool


def an_hour(**figures):
    """A sample for each minute, in which every figure is 100 unless a function of the minute."""
    steady = {rule.figure: 100 for rule in rules.RULES} | {"done": {"plain": 1}, "errors": {}}
    return [
        steady | {"minute": minute} | {name: value(minute) for name, value in figures.items()}
        for minute in range(1, 61)
    ]


@pytest.mark.sqlite
def test_every_kind_of_turn_completes_and_a_sample_has_every_judged_figure(tmp_path):
    log = tmp_path / "log"

    async def drive():
        async with (
            Launcher(DIRECT, tmp_path, log).fresh() as model,
            Launcher(with_gated_tool(OURS), tmp_path, log, model.url).fresh() as server,
        ):
            traffic = Traffic(server.http, delay_ms=1)
            sampler = Sampler(server, model, traffic)
            for _ in range(2):
                await asyncio.gather(*map(traffic.turn, MIX))
            return sampler.take()

    sample = asyncio.run(drive())

    assert (sample["done"], sample["errors"]) == ({kind.__name__: 2 for kind in MIX}, {})
    assert all(sample[rule.figure] > 0 for rule in rules.RULES)


@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.figure)
def test_a_figure_that_keeps_growing_fails(rule):
    samples = an_hour(**{rule.figure: lambda minute: 100 + minute})

    assert rules.judge(samples, 10).faults == [f"{rule.title} grew"]


def test_growth_while_settling_and_a_busy_spell_both_pass():
    samples = an_hour(
        rss_mb=lambda minute: 20 * min(minute, 10),
        first_text_ms=lambda minute: 900 if minute > 55 else 30,
    )

    assert rules.judge(samples, 10).faults == []


def test_one_failed_turn_fails_the_soak_even_while_it_settles():
    samples = an_hour(errors=lambda minute: {"plain: HTTP 500": 1} if minute == 2 else {})

    assert rules.judge(samples, 10).faults == ["1 times plain: HTTP 500"]


def test_a_run_that_ends_before_it_has_settled_does_not_pass():
    assert len(rules.judge(an_hour()[:12], 10).faults) == len(rules.RULES)


def test_the_full_load_is_just_under_the_rate_that_a_server_cannot_hold():
    def found(most):
        async def holds(rate):
            return rate <= most

        return asyncio.run(full_load.find(holds))

    assert (found(7), found(45), found(100)) == (6, 44, 96)
    with pytest.raises(Unavailable, match="did not keep up with 2 turns a second"):
        found(1)
