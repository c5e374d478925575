"""How a turn ends. Stop, timeout, error and fork all close what is open in this one way."""

import logging
from datetime import UTC, datetime
from functools import partial

from agentserve.config import get_config
from agentserve.sdk.events import (
    ApprovalRequested,
    ApprovalResolved,
    Citation,
    MessageDiscarded,
    QuestionCancelled,
    SessionCompleted,
    SessionFailed,
    SessionWaiting,
    SubagentCompleted,
    TurnCompleted,
    TurnFailed,
)
from agentserve.text.citation_markers import with_sources
from sessions.history.turn_state import OpenCall, TurnState
from sessions.lifecycle import (
    approval_rows,
    call_results,
    deferred_calls,
    queue,
    subagents,
    workspace_waits,
)
from sessions.log.transaction import Ended, Log, Transaction, WithPrivate
from sessions.models import Approval, Session, Turn

logger = logging.getLogger("agentserve.turn")

INTERRUPTED = TurnFailed(code="interrupted", message="turn interrupted")

OPEN = (Turn.State.BEHIND, Turn.State.READY, Turn.State.RUNNING, Turn.State.PARKED)


def complete(
    tx: Transaction,
    log: Log,
    turn_id: str,
    state: TurnState,
    result: str,
    output: object,
    citations: list[Citation],
) -> None:
    usage, cost_usd = state.whole_usage, state.whole_usd
    end = TurnCompleted(
        result=result, output=output, usage=usage, cost_usd=cost_usd, citations=citations
    )
    _settle(tx, log, turn_id, state, end)
    move_on(tx, log, turn_id)


def fail_turn(
    tx: Transaction, log: Log, turn_id: str, failure: TurnFailed, prompt: str = ""
) -> None:
    """`prompt` is the digest of a request that got no reply, by which it can be shown later."""
    _fail(tx, log, Turn.objects.get(uid=turn_id), failure, None, prompt)
    move_on(tx, log, turn_id)


def interrupt(tx: Transaction, log: Log, by: str | None, failure: TurnFailed = INTERRUPTED) -> str:
    """End the session's turns, queued ones too. Return the last one's id, or nothing if idle."""
    return _end_each(tx, log, _open_turns(log), failure, by)


def stop_turns(tx: Transaction, log: Log, by: str) -> str:
    """End the turns and the requests that they made. Return the last one's id, if there was one.

    Whoever stops a reply does not mean what earlier turns asked for. So those requests stay
    pending, and one that is decided keeps its turn, which the caller must then promote.
    """
    turns = _open_turns(log)
    spared = [turn.uid for turn in turns if turn.after_approval and turn.started_at is None]
    ended = [turn for turn in turns if turn.uid not in spared]
    turn_id = _end_each(tx, log, ended, INTERRUPTED, by)
    deferred_calls.withdraw(tx, log, by, of_turns=[turn.uid for turn in ended])
    if turn_id and spared:
        Turn.objects.filter(uid__in=spared).update(state=Turn.State.BEHIND)
    return turn_id


def _open_turns(log: Log) -> list[Turn]:
    if log.waiting_for == "message":
        return []
    return list(Turn.objects.filter(session_id=log.id, state__in=OPEN).order_by("id"))


def _end_each(
    tx: Transaction, log: Log, turns: list[Turn], failure: TurnFailed, by: str | None
) -> str:
    if turns and log.claim:
        tx.revoke(log)
    for turn in turns:
        _fail(tx, log, turn, failure, by)
    return turns[-1].uid if turns else ""


def cancel_all(tx: Transaction, log: Log, by: str | None, failure: TurnFailed = INTERRUPTED) -> str:
    """As `interrupt`, and cancel every request that a turn has left pending too."""
    turn_id = interrupt(tx, log, by, failure)
    asker = deferred_calls.withdraw(tx, log, by)
    return turn_id or asker


def move_on(tx: Transaction, log: Log, turn_id: str) -> None:
    if log.task:
        workspace_waits.wake(tx, log)
        subagents.update_ancestors(tx, log)
    elif log.queued:
        queue.promote(tx, log)
    else:
        log.wait(turn_id, SessionWaiting(reason="message"))


def close_open(
    log: Log, turn_id: str, state: TurnState, by: str | None = None, *, forked: bool = False
) -> None:
    """Withdraw half a reply, cancel pending approvals, and give each open call its one result."""
    if state.open_message:
        log.append(turn_id, MessageDiscarded(message_id=state.open_message))
    # Only a fork has any, since elsewhere the subagents are ended first.
    for ask in state.relayed.values():
        tool_name = ask.tool_name if isinstance(ask, ApprovalRequested) else None
        cancelled = _cancelled(ask.call_id, tool_name, by)
        log.append(turn_id, cancelled.model_copy(update={"child_session_id": ask.child_session_id}))
    for call in state.calls.values():
        if call.pending and not call.is_question:
            log.append(turn_id, _withdrawn(call, by))
        log.append(turn_id, call_results.cut_short(call, forked=forked))


def end_direct_call(turn_id: str, status: str) -> bool:
    """Mark a direct call as ended. Only the first to do so may log its result."""
    failed = status != "completed"
    return bool(
        Turn.objects.filter(uid=turn_id, state=Turn.State.CALLING).update(
            state=Turn.State.FAILED if failed else Turn.State.COMPLETED,
            failure=status if failed else "",
            ended_at=datetime.now(UTC),
        )
    )


def _withdrawn(call: OpenCall, by: str | None) -> ApprovalResolved | QuestionCancelled:
    return _cancelled(call.action.call_id, None if call.is_question else call.action.tool_name, by)


def _cancelled(
    call_id: str, tool_name: str | None, by: str | None
) -> ApprovalResolved | QuestionCancelled:
    """The end of a tool's approval, or with no tool that of a question."""
    if tool_name is None:
        return QuestionCancelled(call_id=call_id)
    return ApprovalResolved(
        call_id=call_id, tool_name=tool_name, decision="cancel", by=by, reason=None
    )


def _fail(
    tx: Transaction, log: Log, turn: Turn, failure: TurnFailed, by: str | None, prompt: str = ""
) -> None:
    # Reading the log for each of thousands of waiting turns would hold the writer up.
    waiting = turn.state == Turn.State.BEHIND and not turn.after_approval
    state = TurnState.of(() if waiting else log.turn_records(turn.uid, turn.first_index))
    if any(call.delegated for call in state.calls.values()):
        for child in subagents.children(tx, log):
            interrupt(tx, child, by)
        state = TurnState.of(log.turn_records(turn.uid, turn.first_index))
    if turn.state != Turn.State.RUNNING:
        state.abandon()
        state.running_since = None
    close_open(log, turn.uid, state, by)
    if pending := [call for call in state.calls.values() if call.pending]:
        asked = Approval.objects.filter(session_id=log.id, turn_uid=turn.uid, wait=True)
        approval_rows.cancel(tx, asked, by)
    for call in pending:
        subagents.relay(tx, log, _withdrawn(call, by))
    if not state.started:
        log.queued -= 1
    _settle(tx, log, turn.uid, state, failure, prompt)


def _settle(
    tx: Transaction,
    log: Log,
    turn_id: str,
    state: TurnState,
    end: TurnCompleted | TurnFailed,
    prompt: str = "",
) -> None:
    log.append(turn_id, WithPrivate(end, {"prompt": prompt}) if prompt else end)
    failure = end.code if isinstance(end, TurnFailed) else ""
    now = datetime.now(UTC)
    unlogged = (now - state.running_since).total_seconds() if state.running_since else 0
    run_ms = round((state.run_seconds + max(unlogged, 0)) * 1000)
    tx.ended.append(Ended(log, turn_id, failure, run_ms))
    tx.execute(
        "UPDATE agent_sessions_turn SET state = %s, failure = %s, ended_at = %s, run_ms = %s, "
        "input_tokens = %s, output_tokens = %s, cost_usd = %s WHERE uid = %s",
        "failed" if failure else "completed",
        failure,
        now,
        run_ms,
        state.usage.input_tokens,
        state.usage.output_tokens,
        state.cost_usd,
        turn_id,
    )
    tx.release(log)
    if state.after_approval:
        deferred_calls.release_files(tx, log, state.after_approval.call_id)
    if log.task:
        _end_task(log, turn_id, end)
    if log.parent_id:
        parent = tx.open(log.parent_id)
        parent.append(subagents.active_turn(parent), _report(log, state, end))
    if get_config().log_format == "json":
        ids = {"agent": log.agent, "sessionId": log.id, "turnId": turn_id}
        tx.after_commit.append(partial(logger.info, "Turn %s", failure or "completed", extra=ids))


def _end_task(log: Log, turn_id: str, end: TurnCompleted | TurnFailed) -> None:
    if isinstance(end, TurnFailed):
        log.append(turn_id, SessionFailed(code=end.code, message=end.message))
        log.wake(Session.Status.FAILED)
    else:
        log.append(turn_id, SessionCompleted())
        log.wake(Session.Status.COMPLETED)


def _report(child: Log, state: TurnState, end: TurnCompleted | TurnFailed) -> WithPrivate:
    """Put all that the parent needs in its own log, so that it outlasts the child's."""
    if isinstance(end, TurnCompleted):
        status, output = "completed", end.result if end.output is None else end.output
        if end.citations:  # In the parent's session, these numbers mean other passages.
            output = with_sources(output, {each.number: each.place for each in end.citations})
    else:
        status = "interrupted" if end.code == INTERRUPTED.code else "failed"
        output = call_results.no_answer(end, peer=not child.subagent)
    completed = SubagentCompleted(
        call_id=child.key,
        child_session_id=child.id,
        name=child.subagent_name,
        status=status,
        usage=state.whole_usage,
        cost_usd=state.whole_usd,
    )
    return WithPrivate(completed, {"output": output, "knownUsd": state.known_usd})
