"""The budgets for a day and a month, and how much of each the ledger says is used."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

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
    parts, values, listed = [], [], list(senders)
    for number, cap in enumerate(listed):
        sql, more = _sums(number, cap, list(senders[cap]), own_claim)
        parts.append(sql)
        values += more
    sums: dict[tuple[Cap, str], list[float]] = defaultdict(lambda: [0, 0])
    rows = query(" UNION ALL ".join(parts), *values) if parts else []
    for number, whose, spent, reserved in rows:
        sums[listed[number], whose][0] += spent or 0
        sums[listed[number], whose][1] += reserved or 0
    return [
        [Usage(cap, *sums[cap, "" if cap.is_shared else sender]) for cap in caps]
        for caps, sender in asked
    ]


def _sums(number: int, cap: Cap, senders: list[str], own_claim: str) -> tuple[str, list[object]]:
    """Return SQL for rows of `number`, a sender unless the budget is shared, spent and reserved."""
    start, _ = cap.period(datetime.now(UTC))
    condition, matching = cap.condition(senders)
    if cap.is_shared:
        whose, grouping, of_settled = "''", "", [cap.agent]
        column = "usd" if cap.option == "usd_per_month" else "visitors_usd"
        settled = f"SUM({column}), 0 FROM agent_sessions_spendtotal WHERE day >= %s AND agent = %s"
    else:
        whose, grouping, of_settled = "sender", "GROUP BY sender", matching
        calls = f"agent_sessions_spend WHERE claim = '' AND at >= %s AND {condition}"
        settled = f"SUM(usd), 0 FROM {calls}"
    sql = (
        f"SELECT {number}, {whose}, {settled} {grouping} UNION ALL SELECT {number}, {whose}, "
        "SUM(usd) FILTER (WHERE NOT live AND at >= %s), "
        "SUM(usd + reserved_usd) FILTER (WHERE live) FROM (SELECT sender, usd, reserved_usd, at, "
        "claim = %s AND at > %s OR claim <> %s AND EXISTS ("
        "SELECT 1 FROM agent_sessions_session AS s WHERE s.id = session_id AND s.claim = c.claim"
        f") AS live FROM agent_sessions_spend AS c WHERE claim > '' AND {condition}) AS calls "
        f"{grouping}"
    )
    return sql, [start, *of_settled, start, Spend.STOPPED, stopped_since(), own_claim, *matching]


def stopped_since() -> datetime:
    """A call that was stopped before this and is still not settled was lost with its node."""
    return datetime.now(UTC) - timedelta(seconds=get_config().lease_seconds)
