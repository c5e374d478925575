"""Lists the generations that unfinished turns use, and ends a deleted agent's turns."""

from functools import partial
from typing import Any

from django.db.models import QuerySet

from agentserve.sdk.events import TurnFailed
from sessions.lifecycle import turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Approval, Turn

_AGENT_DELETED = TurnFailed(code="agent_deleted", message="The agent was deleted.")


def in_use(slugs: list[str]) -> list[tuple[str, str]]:
    used: set[tuple[str, str]] = set()
    for turns in _unfinished(slugs):
        used.update(turns.exclude(generation="").values_list("agent", "generation").distinct())
    return sorted(used)


def _unfinished(slugs: list[str]) -> tuple[QuerySet[Turn], QuerySet[Turn]]:
    """The turns that have left a request pending, and the open ones.

    They are read in this order, because a decision turns the first kind into the second.
    """
    deferred = Approval.objects.filter(decision="", wait=False).values("turn_uid")
    turns = Turn.objects.filter(agent__in=slugs)
    return turns.filter(uid__in=deferred), turns.filter(state__in=turn_end.OPEN)


def end_turns(slug: str, actor: str, **signal: Any) -> None:
    def end(session_id: str, tx: Transaction) -> None:
        tx.lock([session_id])
        log = tx.logs.get(session_id)
        if log and (turn_id := turn_end.cancel_all(tx, log, actor, _AGENT_DELETED)):
            turn_end.move_on(tx, log, turn_id)

    session_ids = {
        each for turns in _unfinished([slug]) for each in turns.values_list("session_id", flat=True)
    }
    for ending in [writer.submit(partial(end, each), each) for each in session_ids]:
        ending.result()
