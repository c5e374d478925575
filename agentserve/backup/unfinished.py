"""After a restore, ends the turns and calls that were running at the backup.

The server went on after the backup, and nothing of that is in it. A queued turn may have run and a
pending refund may have been approved and paid, so to resume either could repeat a write.
"""

from functools import partial

from django_q.models import OrmQ

from agentserve.config import get_config
from agentserve.deployments import cluster_checks
from agentserve.deployments.models import NodeKeys
from agentserve.sdk.events import ApprovalResolved, TurnFailed
from channels_app.deliveries.cleanup import settle_restored
from channels_app.schedules.cleanup import drop_overdue
from sessions.history.turn_state import OpenCall, TurnState
from sessions.lifecycle import approval_rows, call_results, deferred_calls, subagents, turn_end
from sessions.log.transaction import Log, Transaction
from sessions.log.writer import writer
from sessions.models import Approval, Node, Turn

_RESTORED = TurnFailed(
    code="restored",
    message="The server was restored from a backup that was made during this turn. The turn may "
    "have gone on afterwards, so check what it did before you send the message again.",
)
_REASON = "The server was restored from a backup."
_UNKNOWN = (
    "The server was restored from a backup that was made before this call ended. "
    "It may or may not have run and taken effect. Check before you try it again."
)


def end_unfinished() -> int:
    OrmQ.objects.all().delete()
    # With no node alive, the first server closes the open direct calls as it does after a crash.
    Node.objects.all().delete()
    NodeKeys.objects.all().delete()
    if get_config().database_url:
        cluster_checks.adopt()
    unfinished = Turn.objects.filter(state__in=turn_end.OPEN)
    # Children before their parents, whose end would close them as if nothing had gone on.
    children = unfinished.exclude(session__parent=None).order_by("-id")
    turns = [*children, *unfinished.filter(session__parent=None).order_by("id")]
    for turn in turns:
        writer.run(partial(_end, turn), turn.session_id)
    pending = Approval.objects.filter(decision="", wait=False)
    for session_id in set(pending.values_list("session_id", flat=True)):
        writer.run(partial(_withdraw, session_id), session_id)
    settle_restored()
    drop_overdue()
    return len(turns)


def _end(turn: Turn, tx: Transaction) -> None:
    log = tx.open(turn.session_id)
    # `close_open` would say of a call that had not started that it did not run.
    for call in TurnState.of(log.turn_records(turn.uid, turn.first_index)).calls.values():
        if _may_have_written(call) and not log.dry_run:
            _close_as_unknown(tx, log, turn.uid, call)
    turn_end.fail_turn(tx, log, turn.uid, _RESTORED)


def _withdraw(session_id: str, tx: Transaction) -> None:
    log = tx.open(session_id)
    turn_id = deferred_calls.withdraw(tx, log, None, reason=_REASON, outcome=("unknown", _UNKNOWN))
    turn_end.move_on(tx, log, turn_id)


def _may_have_written(call: OpenCall) -> bool:
    if call.started:
        return bool(call.started["writes"])
    return not (call.is_question or call_results.refused(call))


def _close_as_unknown(tx: Transaction, log: Log, turn_id: str, call: OpenCall) -> None:
    action = call.action
    if call.pending:
        cancelled = ApprovalResolved(
            call_id=action.call_id,
            tool_name=action.tool_name,
            decision="cancel",
            by=None,
            reason=_REASON,
        )
        log.append(turn_id, cancelled)
        subagents.relay(tx, log, cancelled)
        asked = Approval.objects.filter(session_id=log.id, call_id=action.call_id)
        approval_rows.cancel(tx, asked, None, cancelled.reason or "")
    log.append(turn_id, call_results.result(action, "unknown", _UNKNOWN))
