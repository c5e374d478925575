"""The budgets for a day and a month, and how much of each the ledger says is used."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from agentserve.config import get_config
from agentserve.sdk.agent import Limits
from agentserve.sdk.principals import VISITOR, is_end_user
from agentserve.web.sql import query, slots
from sessions.models import Spend

Option = Literal["usd_per_month", "usd_all_visitors_day", "usd_per_user_day", "usd_per_visitor_day"]

_OWN = "Your budget for today is used up. It starts again at 00:00 UTC."
# An end user reads these, so they give no amounts.
_USED_UP: dict[Option, str] = {
    "usd_per_month": "The agent's budget for this month is used up. It starts again on the 1st.",
    "usd_all_visitors_day": "Today's budget for visitors is used up. It starts again at 00:00 UTC.",
    "usd_per_user_day": _OWN,
    "usd_per_visitor_day": _OWN,
}

# Every token sorts before the upper bound. Without one, PostgreSQL may read the whole ledger.
_IS_UNSETTLED = f"claim > '' AND claim <= '{Spend.STOPPED}'"
_IS_LIVE = (
    f"claim = '{Spend.STOPPED}' AND at > %s OR claim <> %s AND claim = "
    "COALESCE((SELECT s.claim FROM agent_sessions_session AS s WHERE s.id = session_id), '')"
)


@dataclass(frozen=True, slots=True)
class Cap:
    """One of an agent's budgets. Days and months are those of UTC."""

    option: Option
    agent: str
    usd: float

    @property
    def is_shared(self) -> bool:
        return self.option in ("usd_per_month", "usd_all_visitors_day")

    @property
    def used_up(self) -> str:
        return _USED_UP[self.option]

    def period(self, now: datetime) -> tuple[datetime, datetime]:
        start = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self.option != "usd_per_month":
            return start, start + timedelta(days=1)
        start = start.replace(day=1)
        return start, (start + timedelta(days=31)).replace(day=1)

    def condition(self, senders: Sequence[str]) -> tuple[str, list[str]]:
        """Return the SQL that matches its rows of the ledger, and the parameters."""
        if self.option == "usd_per_month":
            sql = "(agent = %s OR top_agent = %s OR REPLACE(via, %s, '') <> via)"
            return sql, [self.agent, self.agent, f"/{self.agent}/"]
        if self.option == "usd_all_visitors_day":
            return "by_visitor AND top_agent = %s", [self.agent]
        return f"sender IN ({slots(senders)}) AND top_agent = %s", [*senders, self.agent]


@dataclass(frozen=True, slots=True)
class Usage:
    """`reserved` is the most that the calls under way can cost."""

    cap: Cap
    spent: float
    reserved: float

    @property
    def left(self) -> float:
        return round(self.cap.usd - self.spent, 9)  # Ten dimes must make a dollar.

    def with_reserved(self, more: float) -> "Usage":
        return Usage(self.cap, self.spent, self.reserved + more)


def caps_for(agent: str, limits: Limits, sender: str = "") -> list[Cap]:
    """Return the budgets that cover a sender's turns, the one that lasts longest first."""
    options: list[Option] = ["usd_per_month"]
    if is_end_user(sender):
        options.append("usd_per_user_day")
    if sender.startswith(VISITOR):
        options += ["usd_per_visitor_day", "usd_all_visitors_day"]
    return [Cap(each, agent, usd) for each in options if (usd := getattr(limits, each))]


def usage(cap: Cap, sender: str = "") -> Usage:
    return usages([cap], sender)[0]


def usages(caps: Sequence[Cap], sender: str = "", own_claim: str = "") -> list[Usage]:
    return usages_of_many([(caps, sender)], own_claim)[0]


def usages_of_many(
    asked: Sequence[tuple[Sequence[Cap], str]], own_claim: str = ""
) -> list[list[Usage]]:
    """Read with one statement, so that a call which another node settles is seen exactly once."""
    senders: dict[Cap, set[str]] = defaultdict(set)
    for caps, sender in asked:
        for cap in caps:
            senders[cap].add(sender)
    parts = [_settled(cap, list(whose)) for cap, whose in senders.items()]
    parts += [_unsettled(cap, list(whose), own_claim) for cap, whose in senders.items()]
    usage_of = _read(parts)
    return [[usage_of(cap, sender) for cap in caps] for caps, sender in asked]


def first_used_up(caps: Sequence[Cap], sender: str) -> Cap | None:
    """A quick check. It reads the unsettled calls only if lost ones could make the difference."""
    settled = _read([_settled(cap, [sender]) for cap in caps])
    near = [cap for cap in caps if settled(cap, sender).left <= _lost_usd(int(time.monotonic()))]
    return next((each.cap for each in usages(near, sender) if each.left <= 0), None)


@lru_cache(maxsize=1)
def _lost_usd(second: int) -> float:
    """Return the most that lost calls add to any budget. Nothing ever settles them."""
    sql = f"SELECT SUM(usd) FROM agent_sessions_spend WHERE {_IS_UNSETTLED} AND NOT ({_IS_LIVE})"
    since = datetime.now(UTC) - timedelta(days=31)
    [(usd,)] = query(f"{sql} AND at >= %s", stopped_since(), "", since)
    return round(float(usd or 0), 9)


class _Sums(NamedTuple):
    """A SELECT, less that word, of a sender or '', what they have spent and what is reserved."""

    cap: Cap
    sql: str
    values: list[object]


def _read(parts: Sequence[_Sums]) -> Callable[[Cap, str], Usage]:
    sums: dict[tuple[Cap, str], list[float]] = defaultdict(lambda: [0, 0])
    sql = " UNION ALL ".join(f"SELECT {number}, {part.sql}" for number, part in enumerate(parts))
    values = [value for part in parts for value in part.values]
    for number, whose, spent, reserved in query(sql, *values) if parts else ():
        sums[parts[number].cap, whose][0] += spent or 0
        sums[parts[number].cap, whose][1] += reserved or 0
    return lambda cap, sender: Usage(cap, *sums[cap, "" if cap.is_shared else sender])


def _settled(cap: Cap, senders: list[str]) -> _Sums:
    start, _ = cap.period(datetime.now(UTC))
    if cap.is_shared:
        column = "usd" if cap.option == "usd_per_month" else "visitors_usd"
        sql = f"'', SUM({column}), 0 FROM agent_sessions_spendtotal WHERE day >= %s AND agent = %s"
        return _Sums(cap, sql, [start, cap.agent])
    condition, matching = cap.condition(senders)
    calls = f"agent_sessions_spend WHERE claim = '' AND at >= %s AND {condition}"
    return _Sums(cap, f"sender, SUM(usd), 0 FROM {calls} GROUP BY sender", [start, *matching])


def _unsettled(cap: Cap, senders: list[str], own_claim: str) -> _Sums:
    """A call that is under way is reserved for. One that was lost counts as its prompt's cost."""
    start, _ = cap.period(datetime.now(UTC))
    condition, matching = cap.condition(senders)
    whose, grouping = ("''", "") if cap.is_shared else ("sender", "GROUP BY sender")
    sql = (
        f"{whose}, SUM(usd) FILTER (WHERE NOT live AND at >= %s), "
        "SUM(usd + reserved_usd) FILTER (WHERE live) FROM ("
        f"SELECT sender, usd, reserved_usd, at, {_IS_LIVE} AS live FROM agent_sessions_spend AS c "
        f"WHERE {_IS_UNSETTLED} AND {condition}) AS calls {grouping}"
    )
    return _Sums(cap, sql, [start, stopped_since(), own_claim, *matching])


def stopped_since() -> datetime:
    """A call that was stopped before this and is still not settled was lost with its node."""
    return datetime.now(UTC) - timedelta(seconds=get_config().lease_seconds)
