"""Parks a turn, and settles what it asked of a person. All of it runs inside the writer."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet

from agentserve.access import audit
from agentserve.access.callers import Caller
from agentserve.access.people import person_of
from agentserve.sdk.events import (
    Action,
    ApprovalRequested,
    ApprovalResolved,
    ApprovalUpdated,
    Decision,
    QuestionAnswered,
    SessionWaiting,
)
from agentserve.sdk.principals import is_end_user, stands_for_end_user
from agentserve.web.errors import Refusal
from agentserve.web.polled_query import PolledQuery
from sessions import signals
from sessions.approvals import rules
from sessions.history.turn_state import Ask
from sessions.lifecycle import approval_rows, deferred_calls, queue, subagents, turn_writers
from sessions.lifecycle.approval_rows import Edit
from sessions.log.transaction import Log, Transaction, WithPrivate
from sessions.message import Message
from sessions.models import Approval, Session, Turn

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
        approval_rows.create(tx, log, turn_id, action, ask)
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


def decidable(caller: Caller, session_id: str, call_id: str, seen: int | None) -> Approval:
    """Return a request of this session, or of a subagent or a peer below it. Or refuse.

    `seen` is the revision of the input that the caller approves.
    """
    try:
        approval = find(session_id, call_id, Approval.Kind.APPROVAL)
    except Refusal:
        caller.require("approve")  # Others must not learn which calls there are.
        raise
    if refusal := rules.refusal_for(caller, approval):
        raise refusal
    if seen is not None and seen != approval.revision:
        message = (
            f"A colleague has changed the input, which is at revision {approval.revision}. "
            "Read it again, and approve that revision."
        )
        raise Refusal("conflict", message, revision=approval.revision)
    return approval


def approve(
    tx: Transaction, approval: Approval, caller: Caller, reason: str | None, edit: Edit | None
) -> None:
    """Count one person's approval, and let the call run if it is the last that is needed."""
    if not edit and rules.has_approved(caller, approval):
        raise Refusal("conflict", "You have approved this call. It waits for another person.")
    by, log = rules.signature(caller, approval), tx.open(approval.session_id)
    approval_rows.add_approver(approval, by, reason, edit)
    if edit:
        _audit(log, approval, by, "edit")
    if len(approval.approvers) >= approval.count:
        resolve(tx, approval, "approve", by, reason)
        return
    updated = ApprovalUpdated(
        call_id=approval.call_id,
        tool_name=approval.tool_name,
        by=by,
        reason=reason,
        approvers=[each["by"] for each in approval.approvers],
        revision=approval.revision,
        input=edit and edit.input,
        summary=edit and edit.summary,
    )
    _announce(tx, log, approval.turn_uid, updated)
    _audit(log, approval, by, "approve")
    signals.approval_changed.send(Approval, tx=tx, approval=approval)
    if subagents.is_parked(log):
        _still_waiting(log, approval)
        subagents.update_ancestors(tx, log)


def resolve(
    tx: Transaction, approval: Approval, decision: Decision, by: str | None, reason: str | None
) -> None:
    approval_rows.settle(tx, approval, decision, by or "", reason or "")
    log, approved = tx.open(approval.session_id), decision == "approve"
    resolved = ApprovalResolved(
        call_id=approval.call_id,
        tool_name=approval.tool_name,
        decision=decision,
        by=by,
        reason=reason,
        input=json.loads(approval.input) if approved and approval.revision else None,
        earlier_approvers=[each["by"] for each in approval.approvers[:-1] if approved],
    )
    _announce(tx, log, approval.turn_uid, resolved)
    if by:
        _audit(log, approval, by, decision)
    if approval.wait:
        _resume(tx, log, approval)
    else:
        deferred_calls.wake(tx, log, approval, resolved)
        _still_waiting(log, approval)


def _audit(log: Log, approval: Approval, by: str, action: str) -> None:
    # The audit trail outlasts an erasure, so an end user's confirmation is only in the log.
    if not stands_for_end_user(by):
        about = {"sessionId": log.id, "callId": approval.call_id, "toolName": approval.tool_name}
        audit.record(by, f"approval.{action}", log.agent, **about)


def answer(tx: Transaction, log: Log, call_id: str, message: Message) -> str:
    """Answer this session or a subagent below it. Return the id of this session's turn."""
    question = find(log.id, call_id, Approval.Kind.QUESTION)
    if refusal := rules.too_late(question):
        raise refusal
    text, by, files = message.text, message.sender, message.references(log.agent)
    approval_rows.settle(tx, question, "answer", by, text)
    asker = tx.open(question.session_id)
    answered = QuestionAnswered(call_id=call_id, answer=text, by=by, attachments=files)
    _announce(tx, asker, question.turn_uid, answered)
    _resume(tx, asker, question)
    own = question.turn_uid if asker is log else subagents.active_turn(log)
    turn_writers.add({own, question.turn_uid}, [person_of(by), *message.sent_by])
    return own


def may_answer(log: Log, message: Message) -> bool:
    """A turn has its sender's memory and state, so another person's words must not steer it."""
    turn = Turn.objects.filter(session_id=log.id, state__in=subagents.ACTIVE).first()
    if turn is None or message.options.answers_for_anyone:
        return True
    asked = turn.sender or log.owner
    # Over HTTP, a customer's turn in somebody else's session was sent by that owner, with sendAs.
    sent_as = log.channel == "http" and is_end_user(asked) and not is_end_user(log.owner)
    return message.sender in (asked, sent_as and log.owner) or bool(_PROGRAM.fullmatch(asked))


def open_question(tx: Transaction, log: Log) -> Approval:
    """Return the oldest question that holds the session, be it its own or a subagent's."""
    pending = Approval.objects.filter(kind=Approval.Kind.QUESTION, decision="")
    return pending.filter(session_id__in=_askers(tx, log)).earliest("id")


def _askers(tx: Transaction, log: Log) -> list[str]:
    below = [child for child in subagents.children(tx, log) if child.waiting_for == "question"]
    return [asker for child in below for asker in _askers(tx, child)] or [log.id]


def expire_due(tx: Transaction) -> None:
    if not (due := _expired()):
        return
    pending = Approval.objects.filter(decision="", expires_at__lte=datetime.now(UTC))
    tx.lock((session_id for session_id, _ in due), skip_locked=True)
    for session_id, call_id in due:
        log = tx.logs.get(session_id)
        if log and (approval := pending.filter(session_id=session_id, call_id=call_id).first()):
            resolve(tx, approval, "expire", None, None)


def _announce(tx: Transaction, log: Log, turn_id: str, event: subagents.Relayed) -> None:
    log.append(turn_id, event)
    subagents.relay(tx, log, event)


def _resume(tx: Transaction, log: Log, settled: Approval) -> None:
    """Wake a parked turn, unless an earlier call still holds it.

    Woken in vain it would look busy, and a message meant as an answer would interrupt it.
    """
    if not subagents.is_parked(log):
        return
    holding = Approval.objects.filter(session_id=log.id, decision="", wait=True)
    if not holding.filter(id__lt=settled.id).exists():
        queue.requeue(tx, log, settled.turn_uid, Turn.State.PARKED, settled.kind)
    else:
        _still_waiting(log, settled)
    subagents.update_ancestors(tx, log)


def _still_waiting(log: Log, approval: Approval) -> None:
    """A client that follows the session reads on until it is told that the session waits."""
    if log.status == Session.Status.WAITING:
        log.append(approval.turn_uid, SessionWaiting(reason=log.waiting_for))


def find(session_id: str, call_id: str, kind: str) -> Approval:
    named = Approval.objects.filter(call_id=call_id, kind=kind).select_related("session")
    approval = (
        named.filter(session_id=session_id).first()
        or named.filter(session_id__in=subagents.descendants(session_id)).first()
    )
    if approval is None:
        raise Refusal("not_found", f"This session has no {kind} for the call {call_id!r}.")
    return approval


@PolledQuery
def _expired(now: datetime) -> QuerySet[Any, Any]:
    pending = Approval.objects.filter(decision="", expires_at__lte=now)
    return pending.values_list("session_id", "call_id")[:200]
