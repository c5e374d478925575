"""Counts each end user's messages of this minute. It runs in the writer.

One statement reads the counts for all the messages of a batch, and one stores them.
"""

import time
from dataclasses import dataclass

from agentserve.access.end_users.user_data import ERASING, Subject
from agentserve.web.sql import as_values
from sessions.log.transaction import Transaction

MINUTE = 60


@dataclass(slots=True)
class Rate:
    agent: str
    sender: str
    is_being_erased: bool
    began: float
    turns: int


class TurnRates:
    """The counts as one transaction has them. Get it from `Transaction.shared`."""

    def __init__(self) -> None:
        self._expected: set[Subject] = set()
        self._known: dict[Subject, Rate] = {}

    def expect(self, user: Subject) -> None:
        self._expected.add(user)

    def lock(self, tx: Transaction, user: Subject) -> Rate | None:
        """Return the user's count, unless another node is changing it."""
        if user not in self._known:
            together, self._expected = self._expected | {user}, set()
            for users in (together, {user}):
                if tx.try_lock(*(f"rate {each.agent} {each.principal}" for each in users)):
                    self._read(tx, users)
                    break
        return self._known.get(user)

    def _read(self, tx: Transaction, users: set[Subject]) -> None:
        now = time.time()
        for values, flat in as_values(
            [(each.agent, each.principal, each.digest) for each in users]
        ):
            for agent, sender, erasing, began, turns in tx.query(
                f"SELECT column1, column2, EXISTS ({ERASING % 'column3'}), began, turns "
                f"FROM ({values}) AS asked LEFT JOIN agent_sessions_turnrate "
                "ON agent = column1 AND sender = column2 AND began > %s",
                *flat,
                now - MINUTE,
            ):
                rate = Rate(agent, sender, bool(erasing), began or now, turns or 0)
                self._known[Subject(agent, sender)] = rate


def count(tx: Transaction, rate: Rate) -> None:
    rate.turns += 1
    tx.gather(_store, rate)


def _store(tx: Transaction, rates: list[Rate]) -> None:
    rows = {(each.agent, each.sender, each.began, each.turns) for each in rates}
    for values, flat in as_values(list(rows)):
        tx.execute(
            f"INSERT INTO agent_sessions_turnrate (agent, sender, began, turns) {values} "
            "ON CONFLICT (agent, sender) "
            "DO UPDATE SET began = excluded.began, turns = excluded.turns",
            *flat,
        )
