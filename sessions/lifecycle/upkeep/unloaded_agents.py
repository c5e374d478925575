"""Tells the waiting turns of a deployed agent that it does not load on this node."""

from agentserve.sdk.events import TurnProgress
from sessions import nodes
from sessions.log.transaction import Transaction
from sessions.models import Turn

_TURNS_AT_ONCE = 100


def tell_waiting_turns(tx: Transaction, node: str, told: set[str]) -> set[str]:
    """A turn may have been queued before the load failed. Return the turns that now know."""
    waiting: set[str] = set()
    for agent, problem in nodes.own_load_problems().items() if nodes.own_pools() else ():
        if any(peer.turns and agent in peer.loaded for peer in nodes.alive()):
            continue
        ready = Turn.objects.filter(agent=agent, state=Turn.State.READY).order_by("id")
        for turn_id, session_id in ready.values_list("uid", "session_id")[:_TURNS_AT_ONCE]:
            waiting.add(turn_id)
            if turn_id not in told:
                _tell(tx, session_id, turn_id, nodes.does_not_load(agent, node, problem))
    return waiting


def _tell(tx: Transaction, session_id: str, turn_id: str, why: str) -> None:
    log = tx.open(session_id)
    # With the session locked, since the turn may have been stopped meanwhile.
    if Turn.objects.filter(uid=turn_id, state=Turn.State.READY).exists():
        said = [record.parse() for record in log.turn_records(turn_id, log.next_index - 5)]
        if not any(
            isinstance(each, TurnProgress) and "does not load" in each.text for each in said
        ):
            log.append(turn_id, TurnProgress(text=f"The turn waits. {why}"))
