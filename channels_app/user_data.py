"""What the inbox, the outbox and the channels' drivers hold of an end user."""

from django.db.models import Q, TextField
from django.db.models import Value as Literal
from django.db.models.functions import Cast, Concat

from agentserve.access.end_users.user_data import Subject, UserRows
from agentserve.deployments.models import LogLine
from channels_app.models import Delivery, Reach, Value
from sessions.models import Event


def _of_sessions(ids: list[str]) -> Q:
    sources = Reach.objects.filter(session__in=ids).values_list("delivery_id", flat=True)
    return Q(session__in=ids) | Q(id__in=list(sources))


def _of_turns(session_id: str, turn_ids: list[str]) -> Q:
    """Those that sent the turns' messages, and those that told a handler of their events."""
    sources = Reach.objects.filter(session=session_id, turn__uid__in=turn_ids)
    payload = Concat(
        Literal('{"index":'), Cast("index", TextField()), Literal("}"), output_field=TextField()
    )
    told = Event.objects.filter(session=session_id, turn_uid__in=turn_ids).values(text=payload)
    return Q(id__in=list(sources.values_list("delivery_id", flat=True))) | Q(
        session=session_id, payload__in=told
    )


def _of_user(subject: Subject) -> Q:
    return subject.named_in("principal")


def _logged_by(deliveries: Q) -> Q:
    return Q(delivery_id__in=Delivery.objects.filter(deliveries).values("uid"))


USER_ROWS = [
    UserRows(
        LogLine,
        "delivery_log_lines",
        ("at", "level", "message", "delivery_id"),
        of_sessions=lambda ids: _logged_by(_of_sessions(ids)),
        of_turns=lambda session_id, ids: _logged_by(_of_turns(session_id, ids)),
        of_user=lambda subject: _logged_by(_of_user(subject)),
    ),
    UserRows(
        Delivery,
        "deliveries",
        ("uid", "channel", "name", "session_id", "created_at", "payload", "answer", "notes"),
        of_sessions=_of_sessions,
        of_turns=_of_turns,
        of_user=_of_user,
    ),
    UserRows(Value, "channel_values", ("session_id", "key", "value"), session="session"),
]
