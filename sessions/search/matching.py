"""Narrows a list of sessions to those that hold some words."""

from typing import NamedTuple

from django.db.models import Q, QuerySet

from sessions.models import Session
from sessions.search.index import catch_up
from sessions.search.words import words_wanted

STILL_INDEXING = (
    "Older sessions are still being indexed, so some may be missing. Search again soon."
)

_CATCH_UP_SECONDS = 3
_MOST_WORDS = 100


class Matches(NamedTuple):
    sessions: QuerySet[Session]
    indexing: bool = False
    """Some sessions have not been searched."""


def search(sessions: QuerySet[Session], query: str, *, as_end_user: bool = False) -> Matches:
    """Each word must be a session's id or occur in it, perhaps as a part of a longer one.

    An end user finds a session only by what they are shown of it.
    """
    if not query.strip():
        return Matches(sessions)
    if not 0 < len(words := words_wanted(query)) <= _MOST_WORDS:
        return Matches(sessions.none())
    is_current = catch_up(sessions, _CATCH_UP_SECONDS)
    for word in words:
        found = Q(id=word) | Q(words__shown__contains=word)
        sessions = sessions.filter(
            found if as_end_user else found | Q(words__hidden__contains=word)
        )
    return Matches(sessions, not is_current)
