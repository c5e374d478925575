"""Refuses a message that is past its sender's size, rate or budget. Every door comes here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self, TypeVar

from pydantic.alias_generators import to_camel

from agentserve.access.end_users.user_data import ERASING, Subject, being_erased
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.sdk.agent import Limits
from agentserve.sdk.principals import is_end_user
from agentserve.web.errors import Refusal
from sessions.limits import caps
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.message import Message

T = TypeVar("T")

_MINUTE = 60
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
        for usage in caps.usages(covering, self.sender):
            if usage.left <= 0:
                cap, now = usage.cap, datetime.now(UTC)
                seconds = math.ceil((cap.period(now)[1] - now).total_seconds())
                raise Refusal(
                    "budget_exhausted", cap.used_up, retry_after=seconds, limit=to_camel(cap.option)
                )

    def counted(self, tx: Transaction, change: Callable[[Transaction], T]) -> T:
        """Make a change as one of the sender's turns of this minute. A refused one is free."""
        if not is_end_user(self.sender):
            return change(tx)
        if not tx.try_lock(f"rate {self.agent} {self.sender}"):
            raise _Locked("conflict", "Another message is being stored.")
        now, most, key = time.time(), self.limits.turns_per_user_minute, (self.agent, self.sender)
        [(is_being_erased, began, turns)] = tx.query(
            f"SELECT EXISTS ({ERASING}), began, turns FROM (SELECT 1) AS one "
            "LEFT JOIN agent_sessions_turnrate ON agent = %s AND sender = %s AND began > %s",
            *(Subject(*key).digest, *key, now - _MINUTE),
        )
        if is_being_erased:
            raise being_erased()
        began, turns = began or now, turns or 0
        if turns >= most:
            seconds = math.ceil(began + _MINUTE - now)
            why = f"The limit is {most:,} messages a minute. Try again in {seconds} s."
            raise Refusal("rate_limited", why, retry_after=seconds, limit="turnsPerUserMinute")
        result = change(tx)
        tx.execute(
            "INSERT INTO agent_sessions_turnrate (agent, sender, began, turns) "
            "VALUES (%s, %s, %s, %s) ON CONFLICT (agent, sender) "
            "DO UPDATE SET began = excluded.began, turns = excluded.turns",
            *key,
            began,
            turns + 1,
        )
        return result

    def commit(self, change: Callable[[Transaction], T], session_id: str = "") -> T:
        return run_counted(lambda tx: self.counted(tx, change), session_id)


def run_counted(change: Callable[[Transaction], T], session_id: str = "") -> T:
    """As `writer.run`, for a change that calls `Admission.counted`."""
    while True:
        try:
            return writer.run(change, session_id)
        except _Locked:
            time.sleep(_LOCK_RETRY_SECONDS)
