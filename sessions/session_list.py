"""A page of sessions, as the API and the playground list them."""

from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet

from agentserve.web.errors import Refusal
from sessions.models import Session

_EPOCH = datetime.fromtimestamp(0, UTC)
_TICK = timedelta(microseconds=1)


def on_channel(sessions: QuerySet[Session], channel: str | None) -> QuerySet[Session]:
    """Subagents' sessions are parts of their parents', so they are listed only when asked for."""
    return sessions.filter(channel=channel) if channel else sessions.filter(subagent="")


def page_of(
    sessions: QuerySet[Session], cursor: str, size: int
) -> tuple[list[Session], str | None]:
    """Return the newest before `cursor`, and the next page's cursor if there is one."""
    if cursor:
        sessions = sessions.filter(id__lt=cursor)
    found = list(sessions.order_by("-id")[: size + 1])
    return found[:size], found[size - 1].id if found[size:] else None


def page_by_activity(
    sessions: QuerySet[Session], cursor: str, size: int
) -> tuple[list[Session], str | None]:
    """As `page_of`, in the order of each session's latest message."""
    if cursor:
        ticks, _, last_id = cursor.partition("-")
        if not (ticks.isdecimal() and len(ticks) <= 17):
            raise Refusal("invalid_request", "cursor: This is no place in the list.")
        at = _EPOCH + int(ticks) * _TICK
        sessions = sessions.filter(messaged_at__lte=at).exclude(messaged_at=at, id__gte=last_id)
    found = list(sessions.order_by("-messaged_at", "-id")[: size + 1])
    if not found[size:]:
        return found, None
    last = found[size - 1]
    return found[:size], f"{(last.messaged_at - _EPOCH) // _TICK}-{last.id}"
