"""Finds turns that nobody is running any more, and hands them back. It runs inside the writer."""

from collections.abc import Container
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from agentserve.web.polled_query import PolledQuery
from sessions import nodes
from sessions.history.turn_state import TurnState
from sessions.lifecycle import queue, turn_end
from sessions.log.transaction import Transaction
from sessions.models import Turn

HELD = (Turn.State.RUNNING, Turn.State.CALLING)


def reconcile(tx: Transaction, node: str, held: Container[str], reason: str) -> set[str]:
    """Hand back this node's turns that are not in `held`, and those of nodes past their lease.

    Return the claims that this node still has. `held` has claim tokens and direct calls' turn ids.
    """
    kept = set()
    for turn_id, state, owner, session_id, claim in _own_or_abandoned(node):
        token = claim if state == Turn.State.RUNNING else turn_id
        if owner == node and token in held:
            kept.add(token)
            continue
        tx.lock([session_id], skip_locked=True)
        log = tx.logs.get(session_id)
        if log is None:
            continue
        if state == Turn.State.RUNNING:
            # The row may have changed before the lock, or earlier in this transaction.
            if log.claim == claim:
                queue.requeue(tx, log, turn_id, Turn.State.RUNNING, reason)
        elif turn_end.end_direct_call(turn_id, "unknown"):
            start = Turn.objects.get(uid=turn_id).first_index
            left = TurnState.of(log.turn_records(turn_id, start))
            left.abandon()
            turn_end.close_open(log, turn_id, left)
    return kept


@PolledQuery
def _own_or_abandoned(now: datetime, node: str) -> QuerySet[Any, Any]:
    alive = nodes.alive().values("id")
    turns = Turn.objects.filter(Q(node=node) | ~Q(node__in=alive), state__in=HELD)
    return turns.values_list("uid", "state", "node", "session_id", "session__claim")
