"""Keeps one subagent's writes apart from another's approvals. All of it runs inside the writer.

Subagents that run at once share a workspace. So a write waits while another's call is up for
approval or approved and not ended, and a request for approval waits while another's write runs.
A turn with such a call of its own never waits to write, so no two turns wait for each other.
"""

from collections.abc import Iterator

from django.db.models import QuerySet

from agentserve.sdk.events import SessionWaiting
from sessions.history.turn_state import OpenCall, TurnState
from sessions.lifecycle import queue, subagents
from sessions.log.transaction import Log, Transaction
from sessions.models import Approval, Turn

# What a parked turn waits to do. It is kept in the turn's `resume_reason`.
WRITE, ASK = "to_write", "to_ask"


def park_if_blocked(tx: Transaction, log: Log, turn_id: str, wish: str) -> bool:
    """Return whether the turn was parked, until `wake` finds that it may write or ask."""
    if not (log.parent_id and _is_blocked(tx, log, wish)):
        return False
    Turn.objects.filter(uid=turn_id).update(state=Turn.State.PARKED, node="", resume_reason=wish)
    tx.release(log)
    log.wait(turn_id, SessionWaiting(reason="approval"))
    subagents.update_ancestors(tx, log)
    return True


def wake(tx: Transaction, log: Log) -> None:
    """Requeue the turns that are no longer blocked, now that a call or a turn of `log` ended."""
    if not log.parent_id:
        return
    parked = _turns(log).filter(state=Turn.State.PARKED, resume_reason__in=(WRITE, ASK))
    for turn in parked.order_by("id"):
        if not _is_blocked(tx, other := tx.open(turn.session_id), turn.resume_reason):
            queue.requeue(tx, other, turn.uid, Turn.State.PARKED, "subagent")
            subagents.update_ancestors(tx, other)


def _is_blocked(tx: Transaction, log: Log, wish: str) -> bool:
    if wish == ASK:
        running = _turns(log).filter(state=Turn.State.RUNNING)
        return any(
            call.started and call.started["writes"] and not call.orphaned
            for _, calls in _open_calls(tx, running)
            for call in calls
        )
    asked = _turns(log).filter(session__approvals__kind=Approval.Kind.APPROVAL).distinct()
    blockers = [
        session_id
        for session_id, calls in _open_calls(tx, asked)
        if any(call.asked and not call.is_question for call in calls)
        # A turn that waits for subagents has only further jobs up for approval.
        and not any(call.delegated for call in calls)
    ]
    return bool(blockers) and log.id not in blockers


def _turns(log: Log) -> QuerySet[Turn]:
    """Those that share the workspace. A peer has its own, and the top turn waits for them all."""
    return Turn.objects.filter(
        session__root_id=log.root_id, agent=log.agent, state__in=subagents.ACTIVE
    )


def _open_calls(tx: Transaction, turns: QuerySet[Turn]) -> Iterator[tuple[str, list[OpenCall]]]:
    for turn in turns:
        records = tx.open(turn.session_id).turn_records(turn.uid, turn.first_index)
        yield turn.session_id, list(TurnState.of(records).calls.values())
