"""Puts up, wakes and withdraws calls with `wait=False`. All of it runs inside the writer."""

import json
import threading
from collections.abc import Collection, Iterable

from django.db.models import QuerySet

from agentserve.sdk.events import (
    Action,
    ActionResult,
    ActionStatus,
    ApprovalRequested,
    ApprovalResolved,
    MessageReceived,
)
from sessions.history import deferred_calls
from sessions.history.turn_state import OpenCall
from sessions.lifecycle import approval_rows, call_results, queue
from sessions.log.records import Record
from sessions.log.transaction import Log, Transaction, WithPrivate
from sessions.models import Approval, Turn
from sessions.workspaces.held_files import HeldFiles

_CANCELLED = "The request was cancelled before anybody decided it. The call did not run."


def pending(session_id: str) -> QuerySet[Approval]:
    return Approval.objects.filter(session_id=session_id, wait=False, decision="").order_by("id")


def put_up(tx: Transaction, log: Log, turn_id: str, action: Action, ask: ApprovalRequested) -> None:
    approval_rows.create(tx, log, turn_id, action, ask)
    log.append(turn_id, WithPrivate(ask, {"whole": True, "told": deferred_calls.pending_note(ask)}))


def wake(tx: Transaction, log: Log, row: Approval, resolved: ApprovalResolved) -> None:
    """Queue the turn that runs the call, as the turn that asked for it would have.

    It is stored with the decision, so neither exists without the other. No limit on messages
    holds it back, because a person has decided and the call must end.
    """
    asker = Turn.objects.get(uid=row.turn_uid)
    requests = log.turn_records(asker.uid, asker.first_index)
    received = MessageReceived(
        text=deferred_calls.decision_text(resolved),
        sender=asker.sender or log.owner,
        after_approval=_action_of(row),
    )
    private = {
        "written": _written_input(requests, row.call_id),
        "shown": json.loads(row.requested_input or row.input),
        "resolution": resolved.model_dump(mode="json"),
    }
    queue.enqueue_after(tx, log, asker, row.call_id, WithPrivate(received, private))


def withdraw(
    tx: Transaction,
    log: Log,
    by: str | None,
    *,
    of_turns: Collection[str] | None = None,
    reason: str | None = None,
    outcome: tuple[ActionStatus, str] = ("interrupted", _CANCELLED),
) -> str:
    """Cancel pending requests. Return the turn that made the last one, or nothing if none did.

    The session's turns must have ended, because the model is told of each at this point.
    """
    rows, turn_id = pending(log.id), ""
    for row in rows if of_turns is None else rows.filter(turn_uid__in=of_turns):
        action, turn_id = _action_of(row), row.turn_uid
        approval_rows.settle(tx, row, "cancel", by or "", reason or "")
        log.append(turn_id, _cancelled(action, by, reason))
        _close(log, turn_id, action, call_results.result(action, *outcome))
        release_files(tx, log, row.call_id)
    return turn_id


def close_in_fork(log: Log, records: Iterable[Record]) -> None:
    """A request stays with the original, so the fork's model must not go on waiting for it."""
    for turn_id, ask, resolved in deferred_calls.left_open(records):
        action = Action(call_id=ask.call_id, tool_name=ask.tool_name, input=ask.input)
        if resolved is None:
            log.append(turn_id, _cancelled(action, None, None))
        call = OpenCall(action, resolution=resolved)
        _close(log, turn_id, action, call_results.cut_short(call, forked=True))


def release_files(tx: Transaction, log: Log, call_id: str) -> None:
    """A large copy takes time to remove, which the writer does not have."""
    held = HeldFiles(log.agent, log.id, call_id)
    tx.after_commit.append(threading.Thread(target=held.remove, name="held-files").start)


def _action_of(row: Approval) -> Action:
    return Action(call_id=row.call_id, tool_name=row.tool_name, input=json.loads(row.input))


def _written_input(records: list[Record], call_id: str) -> object:
    """The model's own input, from which the approved arguments are made again."""
    steps = (json.loads(record.data) for record in records if record.type == "actions.requested")
    return next(a["input"] for step in steps for a in step["actions"] if a["callId"] == call_id)


def _cancelled(action: Action, by: str | None, reason: str | None) -> ApprovalResolved:
    return ApprovalResolved(
        call_id=action.call_id, tool_name=action.tool_name, decision="cancel", by=by, reason=reason
    )


def _close(log: Log, turn_id: str, action: Action, result: ActionResult) -> None:
    log.append(turn_id, WithPrivate(result, {"deferredInput": action.input}))
