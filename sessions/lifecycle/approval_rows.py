"""Stores, changes and closes the row of a request, and signals each. It runs in the writer."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db.models import QuerySet

from agentserve.sdk.events import Action, ApprovalRequested
from sessions import signals
from sessions.history.turn_state import Ask
from sessions.log.transaction import Log, Transaction
from sessions.models import Approval, Turn


@dataclass(frozen=True)
class Edit:
    """The whole input as an approver changed it, once that has been validated."""

    input: Any
    summary: str | None


def create(tx: Transaction, log: Log, turn_id: str, action: Action, ask: Ask) -> Approval:
    row = Approval(
        session_id=log.id,
        turn_uid=turn_id,
        call_id=action.call_id,
        kind=Approval.Kind.QUESTION,
        tool_name=action.tool_name,
        input=_as_json(getattr(ask, "input", action.input)),
    )
    if not isinstance(ask, ApprovalRequested):
        row.save()
        return row
    policy = ask.policy
    row.kind, row.expires_at = Approval.Kind.APPROVAL, ask.expires_at
    row.requester, row.summary = ask.requester or "", ask.summary or ""
    row.sent_by = Turn.objects.values_list("sent_by", flat=True).get(uid=turn_id)
    row.description, row.input_schema = ask.description, _as_json(ask.input_schema)
    row.group_names = "\n".join(["", *policy.groups, ""]) if policy.groups else ""
    row.editable, row.input_key = policy.editable, policy.input_key
    row.count, row.by, row.wait, row.stubbed = policy.count, policy.by, policy.wait, policy.stubbed
    row.save()
    signals.approval_requested.send(Approval, tx=tx, approval=row)
    return row


def add_approver(row: Approval, by: str, reason: str | None, edit: Edit | None) -> None:
    """An edit voids the approvals so far, because those were given to another input."""
    if edit:
        row.requested_input = row.requested_input or row.input
        row.input, row.summary = _as_json(edit.input), edit.summary or ""
        row.revision, row.approvers = row.revision + 1, []
    given = {"by": by, "at": datetime.now(UTC).isoformat(), "reason": reason}
    row.approvers = [*row.approvers, given]
    row.save(update_fields=["requested_input", "input", "summary", "revision", "approvers"])


def settle(tx: Transaction, row: Approval, decision: str, by: str, reason: str) -> None:
    """The row must have been read under its session's lock, and be pending."""
    row.decision, row.decided_by, row.reason = decision, by, reason
    row.decided_at = datetime.now(UTC)
    row.save(update_fields=["decision", "decided_by", "decided_at", "reason"])
    if row.kind == Approval.Kind.APPROVAL:
        signals.approval_settled.send(Approval, tx=tx, approval=row)


def cancel(tx: Transaction, rows: QuerySet[Approval], by: str | None, reason: str = "") -> None:
    for row in rows.filter(decision=""):
        settle(tx, row, "cancel", by or "", reason)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
