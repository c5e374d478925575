"""Keeps what a caller thought of a turn."""

from django.utils import timezone

from agentserve.access.callers import Caller
from agentserve.sdk.events import TurnCompleted, TurnFailed
from agentserve.web.errors import Refusal
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Feedback, Session
from sessions.ownership import require_use


def rate(caller: Caller, session: Session, turn_id: str, rating: str, comment: str) -> None:
    """It replaces the caller's earlier rating of that turn, with its comment."""
    require_use(caller, session, "continue_any")
    # The log is asked, because a fork has no rows for the turns that it copied.
    events = session.events.filter(turn_uid=turn_id)
    if not events.filter(type__in=(TurnCompleted.type, TurnFailed.type)).exists():
        if session.turns.filter(uid=turn_id, direct=False).exists():
            raise Refusal("session_busy", "turnId: This turn has not ended. Rate it afterwards.")
        raise Refusal("invalid_request", "turnId: The session has no such turn.")
    names = {"session_id": session.id, "turn_uid": turn_id, "sender": caller.principal}

    def change(tx: Transaction) -> None:
        tx.open(session.id)
        fields = {"rating": rating, "comment": comment, "updated_at": timezone.now()}
        if not Feedback.objects.filter(**names).update(**fields):
            Feedback.objects.create(agent=session.agent, **names, **fields)

    writer.run(change, session.id)
