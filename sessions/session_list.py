"""A page of sessions, as the API and the playground list them."""

from django.db.models import Q, QuerySet

from sessions.models import Session


def on_channel(sessions: QuerySet[Session], channel: str | None) -> QuerySet[Session]:
    """Subagents' sessions are parts of their parents', so they are listed only when asked for."""
    return sessions.filter(channel=channel) if channel else sessions.filter(subagent="")


def page_of(
    sessions: QuerySet[Session], words: str, cursor: str, size: int
) -> tuple[list[Session], str | None]:
    """Return the newest matches before `cursor`, and the next page's cursor if there is one."""
    if cursor:
        sessions = sessions.filter(id__lt=cursor)
    for word in words.split():
        sessions = sessions.filter(Q(title__icontains=word) | Q(id=word))
    found = list(sessions.order_by("-id")[: size + 1])
    return found[:size], found[size - 1].id if found[size:] else None
