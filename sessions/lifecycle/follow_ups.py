"""Decides what a follow-up that names no `whenBusy` does to a busy session."""

from django.db.models import Exists, OuterRef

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
    return "queue" if unfinished.filter(Exists(asked)).exists() else "interrupt"
