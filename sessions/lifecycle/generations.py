"""Lists the generations that unfinished turns use, and ends a deleted agent's turns."""

from functools import partial
from typing import Any

from agentserve.sdk.events import TurnFailed
from sessions.lifecycle import turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Turn

_AGENT_DELETED = TurnFailed(code="agent_deleted", message="The agent was deleted.")


def in_use(slugs: list[str]) -> list[tuple[str, str]]:
    turns = Turn.objects.filter(state__in=turn_end.OPEN, agent__in=slugs).exclude(generation="")
    return list(turns.values_list("agent", "generation").distinct())


def end_turns(slug: str, actor: str, **signal: Any) -> None:
    def end(session_id: str, tx: Transaction) -> None:
        tx.lock([session_id])
        log = tx.logs.get(session_id)
        if log and (turn_id := turn_end.interrupt(tx, log, actor, _AGENT_DELETED)):
            turn_end.move_on(tx, log, turn_id)

    unfinished = Turn.objects.filter(state__in=turn_end.OPEN, agent=slug)
    session_ids = set(unfinished.values_list("session_id", flat=True))
    for ending in [writer.submit(partial(end, each), each) for each in session_ids]:
        ending.result()
