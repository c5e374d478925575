"""Refuses a message that is past its sender's size, rate or budget. Every door comes here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self, TypeVar

from pydantic.alias_generators import to_camel

from agentserve.access.end_users.user_data import Subject, being_erased
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.sdk.agent import Limits
from agentserve.sdk.principals import is_end_user
from agentserve.web.errors import Refusal
from agentserve.web.pool import Steps, in_this_thread
from sessions.limits import caps, turn_rates
from sessions.limits.turn_rates import Rate, TurnRates
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.message import Message

T = TypeVar("T")

_LOCK_RETRY_SECONDS = 0.01


class _Locked(Refusal):
    """Another node is counting a message of the same user."""


@dataclass(frozen=True, slots=True)
class Admission:
    agent: str
    limits: Limits
    sender: str

    @classmethod
    def to(cls, agent: str, sender: str) -> Self:
        """An agent that is not loaded here has the default limits."""
        project = catalog.projects().get(agent)
        return cls(agent, project.agent.limits if project else Limits(), sender)

    def check(self, message: Message) -> None:
        """Refuse early. It is each model call's reservation that makes a budget hold."""
        most = min(self.limits.chars_per_user_message, get_config().max_message_chars)
        if is_end_user(message.sender) and message.chars > most:
            raise Refusal("too_large", f"message: The limit is {most:,} characters. Send less.")
        covering = caps.caps_for(self.agent, self.limits, self.sender)
        if cap := caps.first_used_up(covering, self.sender):
            now = datetime.now(UTC)
            seconds = math.ceil((cap.period(now)[1] - now).total_seconds())
            raise Refusal(
                "budget_exhausted", cap.used_up, retry_after=seconds, limit=to_camel(cap.option)
            )

    def commit(self, change: Callable[[Transaction], T], session_id: str = "") -> T:
        return in_this_thread(self.commit_in_steps(change, session_id))

    def commit_in_steps(
        self,
        change: Callable[[Transaction], T],
        session_id: str = "",
        repeated: Callable[[], T | None] = lambda: None,
    ) -> Steps[T]:
        """Make a change as one of the sender's turns of this minute. A refused one is free.

        So is a repeat, for which `repeated` gives the first answer.
        """
        user = Subject(self.agent, self.sender) if is_end_user(self.sender) else None

        def announce(tx: Transaction) -> None:
            if user:
                tx.shared(TurnRates).expect(user)

        def counted(tx: Transaction) -> T:
            if (answer := repeated()) is not None:
                return answer
            if user is None:
                return change(tx)
            rate = self._with_room(tx.shared(TurnRates).lock(tx, user))
            result = change(tx)
            turn_rates.count(tx, rate)
            return result

        while True:
            try:
                return (yield from writer.run_in_steps(counted, session_id, announce=announce))
            except _Locked:
                time.sleep(_LOCK_RETRY_SECONDS)

    def _with_room(self, rate: Rate | None) -> Rate:
        if rate is None:
            raise _Locked("conflict", "Another message is being stored.")
        if rate.is_being_erased:
            raise being_erased()
        if rate.turns >= (most := self.limits.turns_per_user_minute):
            seconds = max(math.ceil(rate.began + turn_rates.MINUTE - time.time()), 1)
            why = f"The limit is {most:,} messages a minute. Try again in {seconds} s."
            raise Refusal("rate_limited", why, retry_after=seconds, limit="turnsPerUserMinute")
        return rate
