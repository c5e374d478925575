"""Notes which staff wrote for another sender's turn, since they may not approve its calls."""

from collections.abc import Iterable

from agentserve.access.people import without_token_name
from sessions.models import Turn


def column(principals: Iterable[str]) -> str:
    """The value of `Turn.sent_by`. Nobody else can be in a group, so nobody else is stored."""
    staff = (each for each in principals if each.startswith(("user:", "token:")))
    return "\n".join(dict.fromkeys(map(without_token_name, staff)))


def add(turn_ids: Iterable[str], principals: Iterable[str]) -> None:
    if added := column(principals).splitlines():
        for turn in Turn.objects.filter(uid__in=turn_ids):
            turn.sent_by = column([*turn.sent_by.splitlines(), *added])
            turn.save(update_fields=["sent_by"])
