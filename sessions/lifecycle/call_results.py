"""The results of tool calls that did not run to their end, in the words that the model reads."""

from typing import Any

from agentserve import Tool
from agentserve.sdk.events import Action, ActionResult, ActionStarted, ActionStatus, TurnFailed
from sessions.history.turn_state import OpenCall
from sessions.log.transaction import WithPrivate

_CHECK_FIRST = "It may or may not have taken effect. Check before you try it again."
_PARTLY_DONE = "It may have done part of the job. Check before you repeat it."


def started(action: Action, tool: Tool) -> WithPrivate:
    """Record what a later reader must know about the call without having its code."""
    return WithPrivate(
        ActionStarted(call_id=action.call_id, tool_name=action.tool_name),
        {"writes": tool.effect == "write", "repeatable": repeatable(tool), "async": tool.is_async},
    )


def repeatable(tool: Tool) -> bool:
    return tool.effect == "read" or tool.idempotent


def result(action: Action, status: ActionStatus, output: Any, **more: Any) -> ActionResult:
    return ActionResult(
        call_id=action.call_id,
        tool_name=action.tool_name,
        status=status,
        is_error=status != "completed",
        output=output,
        **more,
    )


def refused(call: OpenCall) -> ActionResult | None:
    match call.resolution and call.resolution.decision:
        case "deny":
            reason = call.resolution and call.resolution.reason
            why = f" Their reason: {reason}" if reason else ""
            return result(call.action, "denied", f"A person denied this call. It did not run.{why}")
        case "expire":
            return result(
                call.action, "denied", "Nobody approved this call in time. It did not run."
            )
    return None


def lost(action: Action) -> ActionResult:
    return result(action, "unknown", f"The server stopped while this call ran. {_CHECK_FIRST}")


def no_answer(failure: TurnFailed, *, peer: bool) -> str:
    """What a parent is told of a subagent or a peer that gave no answer."""
    how = "was stopped." if failure.code == "interrupted" else f"failed. {failure.message}"
    told = f"The {'agent' if peer else 'subagent'} {how} {_PARTLY_DONE}"
    if failure.partial_text:
        told += f"\n\nIts unfinished reply:\n{failure.partial_text}"
    return told


def cut_short(call: OpenCall, *, forked: bool) -> ActionResult:
    if call.answer is not None:
        return result(call.action, "completed", call.answer, files=call.answer_files)
    if child := call.child:
        if child.status:
            return result(call.action, child.status, child.output, duration_ms=child.duration_ms)
        elsewhere = "The subagent works for the session that this one was forked from."
        return result(call.action, "interrupted", f"{elsewhere} {_PARTLY_DONE}")
    if call.by_client:
        return result(call.action, "unknown", f"The sender's app sent no result. {_CHECK_FIRST}")
    if call.started is None:
        did_not_run = "The turn ended before this call started. It did not run."
        if forked:
            did_not_run += " It may have run in the session that this one was forked from."
        return refused(call) or result(call.action, "interrupted", did_not_run)
    if not call.started["writes"]:
        over = call.started["async"] or call.orphaned
        goes_on = "" if over else " It is being stopped, and may still be running."
        return result(call.action, "interrupted", f"The turn ended while this call ran.{goes_on}")
    if call.orphaned:
        return lost(call.action)
    if call.started["async"]:
        return result(call.action, "interrupted", f"This call was cancelled midway. {_CHECK_FIRST}")
    still_running = "The turn ended while this call ran. It is being stopped, and may still finish."
    return result(call.action, "unknown", f"{still_running} {_CHECK_FIRST}")
