"""Takes a decision that a client sends again with each request, until it has seen the outcome."""

from collections.abc import Mapping
from typing import Any, Literal

from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal
from sessions.actions.decide import decide
from sessions.approvals import rules
from sessions.lifecycle import approvals
from sessions.models import Approval, Session


def request_of(session: Session, call_id: str) -> Approval:
    return approvals.find(session.id, call_id, Approval.Kind.APPROVAL)


def decide_once(
    caller: Caller,
    session: Session,
    request: Approval,
    *,
    approved: bool,
    reason: str | None = None,
    input: Mapping[str, Any] | None = None,
) -> None:
    """The stream shows how a settled request ended. But if the call was approved, a denial or
    another input is refused, because it must not seem to have held.
    """
    agrees = approved and (not input or input == request.fields)
    if agrees and rules.has_approved(caller, request):
        return
    decision: Literal["approve", "deny"] = "approve" if approved else "deny"
    try:
        decide(caller, session, request.call_id, decision, reason, input=input)
    except Refusal as refusal:
        settled = refusal.details.get("decision")
        is_overruled = settled == "approve" and not agrees
        # No turn follows a call with `wait=False` that was cancelled, so no stream would show it.
        is_unseen = settled == "cancel" and not request.wait
        if refusal.code != "already_resolved" or is_overruled or is_unseen:
            raise
