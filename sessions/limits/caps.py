"""The budgets for a day and a month, and how much of each the ledger says is used."""

import threading
from collections.abc import Iterable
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
_SUM = "SELECT COALESCE(SUM(usd), 0) FROM agent_sessions_spend WHERE claim = '' AND at >= %s"
_REFRESH = timedelta(seconds=10)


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


def usage(cap: Cap, sender: str = "", own_claim: str = "") -> Usage:
    """Call `subtotals.refresh` first, outside the writer, or this reads the whole period."""
    start, _ = cap.period(datetime.now(UTC))
    through, earlier = subtotals.get(cap, start)
    condition, values = cap.condition(sender)
    # One statement, so that a call which another node settles meanwhile is seen exactly once.
    [(settled, abandoned, reserved)] = query(
        f"SELECT ({_SUM} AND {condition}), "
        "COALESCE(SUM(usd) FILTER (WHERE NOT live AND at >= %s), 0), "
        "COALESCE(SUM(usd + reserved_usd) FILTER (WHERE live), 0) "
        "FROM (SELECT usd, reserved_usd, at, claim = %s AND at > %s OR claim <> %s AND EXISTS ("
        "SELECT 1 FROM agent_sessions_session AS s WHERE s.id = session_id AND s.claim = c.claim"
        f") AS live FROM agent_sessions_spend AS c WHERE claim > '' AND {condition}) AS unsettled",
        *(through, *values, start, Spend.STOPPED, stopped_since(), own_claim, *values),
    )
    return Usage(cap, earlier + settled + abandoned, reserved)


def stopped_since() -> datetime:
    """A call that was stopped before this and is still not settled was lost with its node."""
    return datetime.now(UTC) - timedelta(seconds=get_config().lease_seconds)


class Subtotals:
    """What each shared budget had spent up to a recent moment, so a check reads only newer rows.

    A settled row never changes, and is dated when it is stored. So a sum over the past stays true,
    each process can keep its own, and writing to the ledger has no total to update.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Option, str], tuple[datetime, datetime, float]] = {}
        self._locks: dict[tuple[Option, str], threading.Lock] = {}

    def get(self, cap: Cap, start: datetime) -> tuple[datetime, float]:
        since, through, usd = self._known.get((cap.option, cap.agent), (None, start, 0.0))
        return (through, usd) if since == start else (start, 0.0)

    def stale(self, caps: Iterable[Cap]) -> list[Cap]:
        now = datetime.now(UTC)
        return [cap for cap in caps if cap.is_shared and self._is_behind(cap, now)]

    def refresh(self, caps: Iterable[Cap]) -> None:
        """The first time in a process, this reads all the rows of the period."""
        for cap in self.stale(caps):
            with self._locks.setdefault((cap.option, cap.agent), threading.Lock()):
                if self._is_behind(cap, now := datetime.now(UTC)):
                    self._advance(cap, cap.period(now)[0], _final_before(now))

    def _is_behind(self, cap: Cap, now: datetime) -> bool:
        return self.get(cap, cap.period(now)[0])[0] + _REFRESH < _final_before(now)

    def _advance(self, cap: Cap, start: datetime, end: datetime) -> None:
        through, usd = self.get(cap, start)
        condition, values = cap.condition("")
        [(more,)] = query(f"{_SUM} AND at < %s AND {condition}", through, end, *values)
        self._known[cap.option, cap.agent] = start, end, usd + more


def _final_before(now: datetime) -> datetime:
    """Leave time for a transaction that has yet to commit, and for a node whose clock is behind."""
    return now - timedelta(seconds=max(60, 2 * get_config().lease_seconds))


subtotals = Subtotals()
