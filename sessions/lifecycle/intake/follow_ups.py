"""Decides what a follow-up that names no `whenBusy` does to a busy session."""

from django.db.models import Exists, OuterRef, Q

from agentserve.sdk.channels.context import WhenBusy
from sessions.lifecycle import subagents, turn_end
from sessions.log.transaction import Log
from sessions.models import Approval, Turn


def default_when_busy(log: Log) -> WhenBusy:
    """It interrupts, unless that would cancel a call that needs approval or cut one short."""
    if log.waiting_for in ("message", "approval"):
        return "queue"
    family = [log.id, *subagents.descendants(log.id)]
    asked = Approval.objects.filter(
        session_id=OuterRef("session_id"), turn_uid=OuterRef("uid"), kind=Approval.Kind.APPROVAL
    )
    unfinished = Turn.objects.filter(session_id__in=family, state__in=turn_end.OPEN)
    holds_one = Q(Exists(asked)) | ~Q(after_approval="")
    return "queue" if unfinished.filter(holds_one).exists() else "interrupt"
