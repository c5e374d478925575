"""How much of a budget the ledger says is used."""

from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.apps import apps

from agentserve import Limits
from agentserve.loader import load
from agentserve.sdk.principals import as_peer_sees
from sessions.ids import new_id
from sessions.lifecycle.queue import Claim
from sessions.limits import caps, user_spend
from sessions.log import spend
from sessions.log.transaction import Log, Transaction
from sessions.models import Spend, SpendTotal
from sessions.turns.spending import budgets
from tests.console.admin.rows import add_session

pytestmark = pytest.mark.django_db

MONTH = caps.Cap("usd_per_month", "shop", 10)


@pytest.fixture
def clock(monkeypatch):
    class Clock(datetime):
        moment = datetime(2024, 12, 31, 12, tzinfo=UTC)

        @classmethod
        def now(cls, tz=None):
            return cls.moment

    monkeypatch.setattr(spend, "datetime", Clock)
    monkeypatch.setattr(user_spend, "datetime", Clock)
    monkeypatch.setattr(caps, "datetime", Clock)
    return Clock


def pay(usd, at, agent="shop", **fields):
    blank = ("via", "sender", "model", "top_id", "parent_id", "session_id", "turn_uid", "caps")
    usual = {"id": new_id("spend"), "top_agent": agent, "by_visitor": False, "limit_usd": None}
    charge = spend.Charge(usd=usd, agent=agent, **dict.fromkeys(blank, "") | usual | fields)
    now, spend.datetime.moment = spend.datetime.moment, at
    spend.store(Transaction(), [charge])
    spend.datetime.moment = now
    return charge


def spent():
    return caps.usage(MONTH).spent


def test_each_call_is_counted_once_as_time_passes_and_a_new_month_starts_at_zero(clock):
    pay(100, datetime(2024, 11, 30, 23, 59, 59, tzinfo=UTC))
    pay(100, clock.moment, "other")
    pay(1, datetime(2024, 12, 1, tzinfo=UTC))
    pay(2, clock.moment)
    abandoned = pay(0.5, clock.moment - timedelta(hours=1), claim="lost", reserved_usd=50)
    assert spent() == 3.5

    clock.moment += timedelta(minutes=5)
    for _ in range(2):  # A commit can go through with only its answer lost.
        pay(4, clock.moment, id=abandoned.id)
    pay(8, clock.moment - timedelta(hours=2))  # From a node whose clock is behind.
    assert spent() == 15

    clock.moment = datetime(2025, 1, 1, tzinfo=UTC)
    assert spent() == 0


def test_a_message_is_refused_early_once_the_calls_that_ended_have_used_a_budget_up(clock):
    both = [MONTH, daily := caps.Cap("usd_per_user_day", "shop", 1)]
    pay(0.9, clock.moment, sender="person:ann")
    pay(0, clock.moment, sender="person:ann", claim=Spend.STOPPED, reserved_usd=50)
    assert caps.first_used_up(both, "person:ann") is None
    pay(0.1, clock.moment, sender="person:ann")
    assert [caps.first_used_up(both, each) for each in ("person:ann", "person:bo")] == [daily, None]
    pay(9, clock.moment)
    assert caps.first_used_up(both, "person:ann") == MONTH


def test_a_message_is_refused_early_if_lost_calls_have_used_the_rest_of_a_budget(clock):
    pay(9, clock.moment)
    pay(0.5, clock.moment, claim="lost")
    pay(5, clock.moment, "other", claim="lost")
    caps._lost_usd.cache_clear()  # As if a second had passed.
    assert caps.first_used_up([MONTH], "me") is None
    pay(0.5, clock.moment)
    assert caps.first_used_up([MONTH], "me") == MONTH


def test_totals_count_peers_and_visitors_as_they_are_paid_and_in_an_upgrade(clock):
    pay(1, clock.moment, by_visitor=True)
    pay(2, clock.moment - timedelta(days=1), by_visitor=True)
    pay(4, clock.moment, "expert", top_agent="shop", by_visitor=True)
    pay(8, clock.moment, "expert", top_agent="desk", via="/a/shop/", by_visitor=True)
    pay(16, clock.moment, top_agent="desk", by_visitor=True)
    pay(32, clock.moment, "expert", top_agent="desk", via="/shops/")
    pay(64, clock.moment, claim="lost")
    pay(None, clock.moment)
    shared = [MONTH, caps.Cap("usd_all_visitors_day", "shop", 10)]
    assert [each.spent for each in caps.usages(shared)] == [95, 5]

    SpendTotal.objects.all().delete()
    import_module("sessions.migrations.0023_spend_totals").fill(apps, None)
    assert [each.spent for each in caps.usages(shared)] == [95, 5]


def test_many_users_are_read_at_once_and_each_has_only_their_own_calls(clock):
    pay(1, clock.moment, sender="person:ann")
    pay(2, clock.moment, sender="person:ann", claim="lost", reserved_usd=50)
    pay(4, clock.moment - timedelta(days=1), sender="person:ann")
    pay(8, clock.moment, sender="person:bo", claim=Spend.STOPPED, reserved_usd=16)
    both = [MONTH, caps.Cap("usd_per_user_day", "shop", 10)]
    found = caps.usages_of_many([(both, f"person:{name}") for name in ("ann", "bo", "cy")])
    assert {(month.spent, month.reserved) for month, _ in found} == {(7, 24)}
    assert [(day.spent, day.reserved) for _, day in found] == [(3, 0), (0, 24), (0, 0)]


def test_an_agent_with_no_money_limit_has_no_budget_to_check():
    assert caps.caps_for("shop", Limits(), "person:ann") == []


def test_a_peer_on_a_node_without_its_caller_takes_the_budgets_of_the_callers_last_call(tmp_path):
    (tmp_path / "agent").mkdir()
    (tmp_path / "agent/instructions.md").write_text("Help.")
    (tmp_path / "agent/agent.toml").write_text('model = "local:"\nlimits.usd_per_month = 7')
    peer, caller = load(tmp_path, "expert"), add_session("elsewhere")
    theirs = [
        caps.Cap("usd_per_month", "elsewhere", 9),
        caps.Cap("usd_per_user_day", "elsewhere", 1),
    ]
    log = Log(caller.id, "elsewhere", "http", "person:ann", False, None, "key")
    earlier = budgets.Coverage(
        Claim("", "", peer, log, peer), "person:ann", ["elsewhere"], {}, theirs
    )
    Spend.objects.create(**asdict(earlier.new_charge("chat:m")))

    log = replace(log, id="ses_peer", agent="expert", parent_id=caller.id, root_id=caller.id)
    claim = Claim("", "", peer, log, peer, sender=as_peer_sees("elsewhere", "person:ann"))
    coverage = budgets._below(claim, caller.id)
    assert coverage.caps == [caps.Cap("usd_per_month", "expert", 7), *theirs]
    assert coverage.sender == "person:ann"


def test_a_users_spend_is_summed_and_then_forgotten_without_the_money(clock):
    for usd, days in [(1, 0), (2, 1), (4, 40), (None, 0)]:
        pay(usd, clock.moment - timedelta(days=days), sender="person:u1")
    pay(8, clock.moment, sender="person:u10")
    pay(16, clock.moment, "other", sender="person:u1")
    assert user_spend.spend_of("shop", "person:u1") == user_spend.UserSpend(1, 3, 7, 4, 1)

    user_spend.forget_user("shop", "person:u1")
    named = Spend.objects.exclude(sender="").values_list("agent", "sender")
    assert sorted(named) == [("other", "person:u1"), ("shop", "person:u10")]
    assert spent() == 11
