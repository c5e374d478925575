"""Approves or denies a call that waits for a person."""

from collections.abc import Mapping
from typing import Any, Literal

from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal
from sessions.actions.edit_input import check_edit
from sessions.approvals.rules import signature
from sessions.lifecycle import approvals
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Approval, Session


def decide(
    caller: Caller,
    session: Session,
    call_id: str,
    decision: Literal["approve", "deny"],
    reason: str | None = None,
    *,
    input: Mapping[str, Any] | None = None,
    revision: int = 0,
) -> Approval:
    """Return the request as it now is, which is still pending if it needs more approvals.

    `input` has new values for editable fields. `revision` is the one that the caller was shown,
    and their approval is refused if a colleague has changed the input since.
    """
    caller.require_reach(session.agent)
    if not caller.can("approve"):
        # They may have a call of their own to confirm. If not, the writer is spared.
        approvals.decidable(caller, session.id, call_id, None)
    edit = None
    if input:
        if decision != "approve":
            raise Refusal("invalid_request", "input: Only an approval can change the input.")
        # The author's validators may take time, so they run before the writer is asked.
        edit = check_edit(approvals.decidable(caller, session.id, call_id, revision), input)

    def change(tx: Transaction) -> Approval:
        tx.open(session.id)
        seen = revision if decision == "approve" else None
        approval = approvals.decidable(caller, session.id, call_id, seen)
        if decision == "approve":
            approvals.approve(tx, approval, caller, reason or None, edit)
        else:
            approvals.resolve(tx, approval, decision, signature(caller, approval), reason or None)
        return approval

    return writer.run(change, session.id)
