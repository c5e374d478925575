"""Parks a turn, and settles what it asked of a person. All of it runs inside the writer."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from agentserve.access import audit
from agentserve.access.callers import Caller
from agentserve.sdk.events import (
    Action,
    ApprovalRequested,
    ApprovalResolved,
    Decision,
    QuestionAnswered,
    SessionWaiting,
)
from agentserve.sdk.principals import is_end_user
from agentserve.web.errors import Refusal
from sessions.history.turn_state import Ask
from sessions.lifecycle import queue, subagents
from sessions.log.transaction import Log, Transaction, WithPrivate
from sessions.message import Message
from sessions.models import Approval, Session, Turn

_OUTCOMES = {
    "approve": "was approved",
    "deny": "was denied",
    "answer": "was answered",
    "cancel": "was cancelled",
    "expire": "has expired",
}
# Senders that are no person, and so can never answer.
_PROGRAM = re.compile(r"(schedule|channel):.+|slack:B\w+|github(:.+\[bot\])?")


def park(
    tx: Transaction,
    log: Log,
    turn_id: str,
    asks: Sequence[tuple[Action, Ask]],
    waiting: SessionWaiting | None,
) -> None:
    """With no `waiting`, it is the turn's subagents that hold it."""
    for action, ask in asks:
        is_approval = isinstance(ask, ApprovalRequested)
        Approval.objects.create(
            session_id=log.id,
            turn_uid=turn_id,
            call_id=action.call_id,
            kind=Approval.Kind.APPROVAL if is_approval else Approval.Kind.QUESTION,
            tool_name=action.tool_name,
            input=json.dumps(getattr(ask, "input", action.input), ensure_ascii=False),
            expires_at=getattr(ask, "expires_at", None),
        )
        # A stored request without this mark shows only what the model wrote.
        log.append(turn_id, WithPrivate(ask, {"whole": True}) if is_approval else ask)
        subagents.relay(tx, log, ask)
    Turn.objects.filter(uid=turn_id).update(state=Turn.State.PARKED, node="")
    tx.release(log)
    if waiting:
        log.wait(turn_id, waiting)
    else:
        subagents.mirror_children(tx, log, turn_id)
    subagents.update_ancestors(tx, log)


def decide(
    tx: Transaction, log: Log, call_id: str, decision: Decision, caller: Caller, reason: str | None
) -> None:
    """Decide a call of this session, or of a subagent or a peer below it."""
    approval = _find(log, call_id, Approval.Kind.APPROVAL)
    # A peer's call shows in this session, but the right to decide it is for that agent.
    if not caller.reaches(agent := tx.open(approval.session_id).agent):
        message = f"Deciding this call needs the right to approve for the agent {agent}."
        raise Refusal("forbidden", message)
    _resolve(tx, approval, decision, caller.principal, reason)


def _resolve(
    tx: Transaction, approval: Approval, decision: Decision, by: str | None, reason: str | None
) -> None:
    _settle(approval, decision, by or "", reason or "")
    call_id = approval.call_id
    log = tx.open(approval.session_id)
    resolved = ApprovalResolved(
        call_id=call_id, tool_name=approval.tool_name, decision=decision, by=by, reason=reason
    )
    _announce(tx, log, approval.turn_uid, resolved)
    if by:
        about = {"sessionId": log.id, "callId": call_id, "toolName": approval.tool_name}
        audit.record(by, f"approval.{decision}", log.agent, **about)
    _resume(tx, log, approval)


def answer(tx: Transaction, log: Log, call_id: str, text: str, by: str) -> str:
    """Answer this session or a subagent below it. Return the id of this session's turn."""
    question = _find(log, call_id, Approval.Kind.QUESTION)
    _settle(question, "answer", by, text)
    asker = tx.open(question.session_id)
    _announce(tx, asker, question.turn_uid, QuestionAnswered(call_id=call_id, answer=text, by=by))
    _resume(tx, asker, question)
    return question.turn_uid if asker is log else subagents.active_turn(log)


def may_answer(log: Log, message: Message) -> bool:
    """A turn has its sender's memory and state, so another person's words must not steer it."""
    turn = Turn.objects.filter(session_id=log.id, state__in=subagents.ACTIVE).first()
    if turn is None or message.options.answers_for_anyone:
        return True
    asked = turn.sender or log.owner
    # Over HTTP, a customer's turn in somebody else's session was sent by that owner, with sendAs.
    sent_as = log.channel == "http" and is_end_user(asked) and not is_end_user(log.owner)
    return message.sender in (asked, sent_as and log.owner) or bool(_PROGRAM.fullmatch(asked))


def open_question(tx: Transaction, log: Log) -> str:
    """Return the oldest question that holds the session, be it its own or a subagent's."""
    pending = Approval.objects.filter(kind=Approval.Kind.QUESTION, decision="")
    return pending.filter(session_id__in=_askers(tx, log)).earliest("id").call_id


def _askers(tx: Transaction, log: Log) -> list[str]:
    below = [child for child in subagents.children(tx, log) if child.waiting_for == "question"]
    return [asker for child in below for asker in _askers(tx, child)] or [log.id]


def expire_due(tx: Transaction) -> None:
    pending = Approval.objects.filter(decision="", expires_at__lte=datetime.now(UTC))
    due = list(pending.values_list("session_id", "call_id")[:200])
    tx.lock((session_id for session_id, _ in due), skip_locked=True)
    for session_id, call_id in due:
        log = tx.logs.get(session_id)
        if log and (approval := pending.filter(session_id=session_id, call_id=call_id).first()):
            _resolve(tx, approval, "expire", None, None)


def _announce(tx: Transaction, log: Log, turn_id: str, event: subagents.Relayed) -> None:
    log.append(turn_id, event)
    subagents.relay(tx, log, event)


def _resume(tx: Transaction, log: Log, settled: Approval) -> None:
    """Wake a parked turn, unless an earlier call still holds it.

    Woken in vain it would look busy, and a message meant as an answer would interrupt it.
    """
    if not subagents.is_parked(log):
        return
    if not Approval.objects.filter(session_id=log.id, decision="", id__lt=settled.id).exists():
        queue.requeue(tx, log, settled.turn_uid, Turn.State.PARKED, settled.kind)
    elif log.status == Session.Status.WAITING:
        log.append(settled.turn_uid, SessionWaiting(reason=log.waiting_for))
    subagents.update_ancestors(tx, log)


def _find(log: Log, call_id: str, kind: str) -> Approval:
    named = Approval.objects.filter(call_id=call_id, kind=kind)
    approval = (
        named.filter(session_id=log.id).first()
        or named.filter(session_id__in=subagents.descendants(log.id)).first()
    )
    if approval is None:
        raise Refusal("not_found", f"This session has no {kind} for the call {call_id!r}.")
    return approval


def _settle(approval: Approval, decision: str, by: str, reason: str) -> None:
    now = datetime.now(UTC)
    too_late = decision != "expire" and approval.expires_at and approval.expires_at <= now
    pending = Approval.objects.filter(id=approval.id, decision="")
    if too_late or not pending.update(
        decision=decision, decided_by=by, decided_at=now, reason=reason
    ):
        outcome = approval.decision or "expire"
        who = f" by {approval.decided_by}" if approval.decided_by else ""
        message = f"The {approval.kind} {_OUTCOMES[outcome]}{who}."
        raise Refusal("already_resolved", message, decision=outcome)
