"""What an email or a webhook says of a request, as it is at the moment of sending."""

import json
from datetime import datetime
from typing import Any

from channels_app.approval_text import card_url, facts, labelled_fields, one_line
from sessions.approvals.card import Card
from sessions.models import Approval

_SUBJECTS = {"requested": "Approval needed", "reminder": "Expires soon", "updated": "Changed"}
_VALUE_CHARS = 500
_MOST_FIELDS = 30


def as_mail(approval: Approval, stage: str) -> tuple[str, dict[str, Any]]:
    """The conversation stays on the card, because an erasure cannot reach a mailbox."""
    card, agent, tool = Card(approval), approval.session.agent, one_line(approval.tool_name, 100)
    fields = labelled_fields(card)
    shown = [(label, one_line(value, _VALUE_CHARS)) for label, value in fields[:_MOST_FIELDS]]
    notes = ["The card has more fields."] * (len(fields) > _MOST_FIELDS)
    notes += ["Its input was changed, so earlier approvals are void."] * (stage == "updated")
    return f"{_SUBJECTS[stage]}: {tool} ({agent})", {
        "heading": f"The agent {agent} asks to run {tool}.",
        "sentence": one_line(approval.summary, 2000),
        "fields": shown,
        "facts": [*notes, *facts(card)],
        "action": "Review the request",
        "url": card_url(approval),
    }


def as_event(approval: Approval, stage: str, at: datetime) -> dict[str, Any]:
    data = {
        "agent": approval.session.agent,
        "sessionId": approval.session_id,
        "callId": approval.call_id,
        "toolName": approval.tool_name,
        "input": json.loads(approval.input),
        "revision": approval.revision,
        "summary": approval.summary or None,
        "requester": approval.requester,
        "groups": approval.groups,
        "editable": approval.editable,
        "count": approval.count,
        "approvers": [each["by"] for each in approval.approvers],
        "expiresAt": approval.expires_at and approval.expires_at.isoformat(),
        "decision": approval.decision or None,
        "decidedBy": approval.decided_by or None,
        "reason": approval.reason or None,
        "url": card_url(approval),
    }
    return {"type": f"approval.{stage}", "timestamp": at.isoformat(), "data": data}
