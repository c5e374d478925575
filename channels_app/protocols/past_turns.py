"""What the log says of a message that was sent earlier, for deciding where the next one goes."""

import json

from django.db.models import QuerySet

from sessions.actions.send import Sent
from sessions.models import Event, Turn


def has_ended(sent: Sent) -> bool:
    return not Turn.objects.filter(uid=sent.turn_id, ended_at=None).exists()


def may_have_written(sent: Sent) -> bool:
    """A subagent's task and a request for approval count, since a write may come of either."""
    kinds = ("action.started", "approval.requested", "subagent.started")
    events = Event.objects.filter(session=sent.session_id, turn_uid=sent.turn_id, type__in=kinds)
    return any(
        kind != "action.started" or json.loads(private or "{}").get("writes", True)
        for kind, private in events.values_list("type", "private")
    )


def next_message_index(sent: Sent) -> int | None:
    """Return where the session's next message or answer is, if one came after this."""
    said = _since(sent).filter(type__in=("message.received", "question.answered"))
    rows = said.values_list("index", "data")[1:20]
    return next((index for index, data in rows if "afterApproval" not in json.loads(data)), None)


def replied_with(sent: Sent, text: str) -> bool:
    """Whether a client's copy of the reply is that of this turn.

    The copy may have notes around the model's words, and ends early if the client stopped reading.
    """
    kinds = ("message.completed", "session.waiting")
    pieces = []
    for kind, data in (
        _since(sent).filter(turn_uid=sent.turn_id, type__in=kinds).values_list("type", "data")
    ):
        if kind == "session.waiting":
            break
        pieces.append(_squeezed(json.loads(data)["text"]))
    copy = _squeezed(text)
    if not pieces or "".join(pieces).startswith(copy):
        return True
    # A reply that is not streamed has only the last piece, less any fence around its JSON.
    last = next(filter(None, reversed(pieces)), "")
    return last in copy or copy == last.strip("`").removeprefix("json")


def _since(sent: Sent) -> QuerySet[Event]:
    events = Event.objects.filter(session=sent.session_id, index__gte=sent.start_index)
    return events.order_by("index")


def _squeezed(text: str) -> str:
    return "".join(text.split())
