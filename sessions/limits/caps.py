"""The budgets for a day and a month, and how much of each the ledger says is used."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from agentserve.config import get_config
from agentserve.sdk.agent import Limits
from agentserve.sdk.principals import VISITOR, is_end_user
from agentserve.web.sql import query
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

    def condition(self, sender: str) -> tuple[str, list[str]]:
        """Return the SQL that matches its rows of the ledger, and the parameters."""
        if self.option == "usd_per_month":
            sql = "(agent = %s OR top_agent = %s OR REPLACE(via, %s, '') <> via)"
            return sql, [self.agent, self.agent, f"/{self.agent}/"]
        if self.option == "usd_all_visitors_day":
            return "by_visitor AND top_agent = %s", [self.agent]
        return "sender = %s AND top_agent = %s", [sender, self.agent]

    def settled_since(self, start: datetime, sender: str) -> tuple[str, list[object]]:
        """Return the SQL that sums its settled calls, and the parameters. One user's are few."""
        if self.is_shared:
            column = "usd" if self.option == "usd_per_month" else "visitors_usd"
            totals = "agent_sessions_spendtotal WHERE agent = %s AND day >= %s"
            return f"SELECT COALESCE(SUM({column}), 0) FROM {totals}", [self.agent, start]
        condition, values = self.condition(sender)
        calls = f"agent_sessions_spend WHERE claim = '' AND at >= %s AND {condition}"
        return f"SELECT COALESCE(SUM(usd), 0) FROM {calls}", [start, *values]


@dataclass(frozen=True, slots=True)
class Usage:
    """`reserved` is the most that the calls under way can cost."""

    cap: Cap
    spent: float
    reserved: float

    @property
    def left(self) -> float:
        return round(self.cap.usd - self.spent, 9)  # Ten dimes must make a dollar.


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
    """Read with one statement, so that a call which another node settles is seen exactly once."""
    now, stopped = datetime.now(UTC), stopped_since()
    parts, values = [], list[object]()
    for number, cap in enumerate(caps):
        start, _ = cap.period(now)
        settled, of_settled = cap.settled_since(start, sender)
        condition, of_condition = cap.condition(sender)
        parts.append(
            f"SELECT {number}, ({settled}), "
            "COALESCE(SUM(usd) FILTER (WHERE NOT live AND at >= %s), 0), "
            "COALESCE(SUM(usd + reserved_usd) FILTER (WHERE live), 0) "
            "FROM (SELECT usd, reserved_usd, at, claim = %s AND at > %s OR claim <> %s AND EXISTS ("
            "SELECT 1 FROM agent_sessions_session s WHERE s.id = session_id AND s.claim = c.claim"
            f") AS live FROM agent_sessions_spend AS c WHERE claim > '' AND {condition}) AS calls"
        )
        values += [*of_settled, start, Spend.STOPPED, stopped, own_claim, *of_condition]
    rows = sorted(query(" UNION ALL ".join(parts), *values)) if parts else []
    return [Usage(caps[n], paid + abandoned, reserved) for n, paid, abandoned, reserved in rows]


def stopped_since() -> datetime:
    """A call that was stopped before this and is still not settled was lost with its node."""
    return datetime.now(UTC) - timedelta(seconds=get_config().lease_seconds)
