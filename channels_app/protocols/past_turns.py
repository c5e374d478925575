"""What the log says of a message that was sent earlier, for deciding where the next one goes."""

import json
from collections.abc import Collection
from functools import cache, partial

from django.db.models import QuerySet

from sessions.actions.send import Sent
from sessions.models import Event, Turn

_MOST_READ = 200


def has_ended(sent: Sent) -> bool:
    return not Turn.objects.filter(uid=sent.turn_id, ended_at=None).exists()


def late_turns(sent: Sent, calls: Collection[str] | None = None) -> list[Sent]:
    """Return the turns that decisions on these calls with `wait=False` started, the oldest first.

    Without `calls`, return all such turns since the message.
    """
    turns = Turn.objects.filter(session=sent.session_id).exclude(after_approval="")
    if calls is None:
        turns = turns.filter(first_index__gt=sent.start_index)
    else:
        turns = turns.filter(after_approval__in=list(calls)[-_MOST_READ:])
    rows = turns.order_by("first_index").values_list("uid", "first_index")
    return [Sent(sent.session_id, *row) for row in rows]


def may_have_written(sent: Sent) -> bool:
    """A subagent's task, a request for approval and a page's own tool may each lead to a write."""
    kinds = ("action.started", "approval.requested", "subagent.started")
    events = Event.objects.filter(session=sent.session_id, turn_uid=sent.turn_id, type__in=kinds)
    return bool(_client_calls(sent)) or any(
        kind != "action.started" or json.loads(private or "{}").get("writes", True)
        for kind, private in events.values_list("type", "private")
    )


def fork_index(sent: Sent) -> int | None:
    """Return where to fork for a message that follows this one, or None to go on in its session."""
    client_calls = cache(partial(_client_calls, sent))
    said = _since(sent).filter(type__in=("message.received", "question.answered"))
    for index, turn_id, data in said.values_list("index", "turn_uid", "data")[1:_MOST_READ]:
        fields = json.loads(data)
        # These are no person's words: the server wrote one, and a page's tool the other.
        if "afterApproval" in fields or fields.get("callId") in client_calls():
            continue
        ends = _since(sent).filter(
            turn_uid=sent.turn_id, type__in=("turn.completed", "turn.failed")
        )
        was_queued = turn_id != sent.turn_id and not ends.filter(index__lt=index).exists()
        # A fork there would tell the model that a write was cancelled, though it went on to run.
        return None if was_queued and may_have_written(sent) else int(index) - 1
    return None


def likeness(sent: Sent, text: str) -> int:
    """Return 2 if a client's copy of a reply is this turn's, 1 if it may be, and else 0.

    The copy may have notes around the model's words, and ends early if the client stopped reading.
    One that was not streamed has only the last words before a wait or the end.
    """
    kinds = ("message.completed", "session.waiting")
    rows = _since(sent).filter(turn_uid=sent.turn_id, type__in=kinds).values_list("type", "data")
    whole, last_words = "", [""]
    for kind, data in rows:
        if kind == "session.waiting":
            last_words.append("")
        elif words := _squeezed(json.loads(data)["text"]):
            whole, last_words[-1] = whole + words, words
    copy = _squeezed(text)
    unfenced = (each.strip("`").removeprefix("json") for each in last_words if each)
    if (copy and whole.startswith(copy)) or any(each in copy for each in unfenced):
        return 2
    return int(not (copy and last_words[0]))


def _client_calls(sent: Sent) -> set[str]:
    asked = Event.objects.filter(
        session=sent.session_id, turn_uid=sent.turn_id, type="question.requested"
    )
    questions = map(json.loads, asked.values_list("data", flat=True))
    return {each["callId"] for each in questions if "clientCall" in each}


def _since(sent: Sent) -> QuerySet[Event]:
    events = Event.objects.filter(session=sent.session_id, index__gte=sent.start_index)
    return events.order_by("index")


def _squeezed(text: str) -> str:
    return "".join(text.split())
