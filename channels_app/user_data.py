"""What the inbox, the outbox and the channels' drivers hold of an end user."""

from django.db.models import Q, TextField
from django.db.models import Value as Literal
from django.db.models.functions import Cast, Concat

from agentserve.access.end_users.user_data import UserRows
from channels_app.models import Delivery, Reach, Value
from sessions.models import Event


def _of_sessions(ids: list[str]) -> Q:
    sources = Reach.objects.filter(session__in=ids).values_list("delivery_id", flat=True)
    return Q(session__in=ids) | Q(id__in=list(sources))


def _of_turns(session_id: str, turn_ids: list[str]) -> Q:
    """Those that sent the turns' messages, and those that told a handler of their events."""
    sources = Reach.objects.filter(session=session_id, turn__in=turn_ids)
    payload = Concat(
        Literal('{"index":'), Cast("index", TextField()), Literal("}"), output_field=TextField()
    )
    told = Event.objects.filter(session=session_id, turn_uid__in=turn_ids).values(text=payload)
    return Q(id__in=list(sources.values_list("delivery_id", flat=True))) | Q(
        session=session_id, payload__in=told
    )


USER_ROWS = [
    UserRows(
        Delivery,
        "deliveries",
        ("uid", "channel", "name", "session_id", "created_at", "payload", "answer", "notes"),
        of_sessions=_of_sessions,
        of_turns=_of_turns,
        of_user=lambda subject: subject.named_in("principal"),
    ),
    UserRows(Value, "channel_values", ("session_id", "key", "value"), session="session"),
]
