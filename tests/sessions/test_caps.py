"""How much of a budget the ledger says is used, when most of it is summed ahead of time."""

from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import pytest

from agentserve import Limits
from agentserve.loader import load
from agentserve.sdk.principals import as_peer_sees
from sessions.ids import new_id
from sessions.lifecycle.queue import Claim
from sessions.limits import caps, user_spend
from sessions.log.transaction import Log
from sessions.models import Spend
from sessions.turns import budgets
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

    monkeypatch.setattr(caps, "subtotals", caps.Subtotals())
    monkeypatch.setattr(user_spend, "datetime", Clock)
    monkeypatch.setattr(caps, "datetime", Clock)
    return Clock


def pay(usd, at, agent="shop", **fields):
    return Spend.objects.create(
        id=new_id("spend"), usd=usd, at=at, agent=agent, top_agent=agent, **fields
    )


def spent():
    caps.subtotals.refresh([MONTH])
    return caps.usage(MONTH).spent


def test_each_call_is_counted_once_as_time_passes_and_a_new_month_starts_at_zero(clock):
    pay(100, datetime(2024, 11, 30, 23, 59, 59, tzinfo=UTC))
    pay(100, clock.moment, "other")
    pay(1, datetime(2024, 12, 1, tzinfo=UTC))
    pay(2, clock.moment)
    abandoned = pay(0.5, clock.moment - timedelta(hours=1), claim="lost", reserved_usd=50)
    assert spent() == 3.5

    clock.moment += timedelta(minutes=5)
    Spend.objects.filter(id=abandoned.id).update(claim="", usd=4, at=clock.moment)
    pay(8, clock.moment - timedelta(seconds=30))  # From a node whose clock is behind.
    assert spent() == 15
    clock.moment += timedelta(minutes=5)
    assert spent() == 15

    clock.moment = datetime(2025, 1, 1, tzinfo=UTC)
    assert spent() == 0


def test_a_check_does_not_read_the_older_rows_again(clock):
    old = pay(1, clock.moment - timedelta(minutes=2))
    assert spent() == 1
    old.delete()
    assert spent() == 1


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
