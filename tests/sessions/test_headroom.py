"""When a call may skip the sum of a shared budget."""

from types import SimpleNamespace

import pytest

from sessions.limits import headroom as module
from sessions.limits.caps import Cap, Usage
from sessions.limits.headroom import Headroom

MONTH = Cap("usd_per_month", "shop", 1000)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


def after_a_sum(spent, reserved=0, call=1):
    headroom = Headroom()
    headroom.note(Usage(MONTH, spent, reserved), call)
    return headroom


def test_this_nodes_own_reservations_use_it_up(clock):
    headroom = after_a_sum(spent=990, reserved=7)
    for _ in range(2):
        assert headroom.is_sure(MONTH, 1)
        headroom.reserve(MONTH, 1)
    assert not headroom.is_sure(MONTH, 1)


def test_a_sum_holds_only_until_other_nodes_could_have_taken_the_rest(clock):
    near, far = after_a_sum(spent=900), after_a_sum(spent=0)
    clock.now = 0.05
    assert far.is_sure(MONTH, 1) and not near.is_sure(MONTH, 0.001)


def test_no_sum_holds_for_a_second_or_for_another_limit(clock):
    headroom = after_a_sum(spent=0, call=0)
    assert not headroom.is_sure(Cap("usd_per_month", "shop", 5))
    clock.now = 1
    assert not headroom.is_sure(MONTH)


def test_a_budget_that_is_used_up_is_never_sure(clock):
    assert not after_a_sum(spent=1000, call=0).is_sure(MONTH)
