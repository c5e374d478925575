"""A turn's events as one caller may see them, and the requests that it waits on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from agentserve.access.callers import Caller
from agentserve.sdk import events
from agentserve.web.errors import Refusal
from sessions.api.event_lines import line_for
from sessions.approvals import rules
from sessions.history.turn_state import Ask
from sessions.lifecycle import subagents
from sessions.log.records import Record
from sessions.models import Approval, Event

_ASKS = ("approval.requested", "question.requested")
_SETTLING = ("approval.resolved", "question.answered", "question.cancelled", "action.result")


@dataclass(frozen=True)
class Waiting:
    """A person must act first. The requests are an earlier turn's, if this one is behind it."""

    requests: Sequence[Ask]
    decidable: frozenset[str] = frozenset()
    """The calls among them that this caller may approve as they are shown."""
    completed: events.TurnCompleted | None = None
    """The turn has ended, and has left the user calls with `wait=False` to confirm."""


Ending = events.TurnCompleted | events.TurnFailed | Waiting | Refusal
"""A refusal cuts the reading short: a revoked token, an erased session or a server that stops."""


def shown(caller: Caller, agent: str, record: Record) -> events.EventData | None:
    """For an end user, a withheld event is None, and a withheld field is None, empty or zero."""
    if not caller.is_end_user:
        return record.parse()
    event = events.parse_event(json.loads(line_for(caller, agent, record)))
    return event.data if event else None


def open_requests(
    caller: Caller, agent: str, session_id: str, before: int = 2**31 - 1
) -> list[Ask]:
    """Return the approvals and questions that are unsettled before an index. It blocks."""
    rows = Event.objects.filter(session=session_id, index__lt=before).order_by("index")
    asked = {}
    for row in rows.filter(type__in=_ASKS).values_list("index", "type", "turn_uid", "at", "data"):
        asked[json.loads(row[-1])["callId"]] = Record(session_id, *row)
    since = min((record.index for record in asked.values()), default=before)
    for data in rows.filter(type__in=_SETTLING, index__gt=since).values_list("data", flat=True):
        asked.pop(json.loads(data)["callId"], None)
    visible = (shown(caller, agent, record) for record in asked.values())
    return [each for each in visible if isinstance(each, Ask)]


def decidable_calls(caller: Caller, session_id: str, asks: Sequence[Ask]) -> frozenset[str]:
    """One that a colleague has edited is left out, since its event has the old input. It blocks."""
    calls = [ask.call_id for ask in asks if isinstance(ask, events.ApprovalRequested)]
    if not calls:
        return frozenset()
    within = [session_id, *subagents.descendants(session_id)]
    rows = Approval.objects.filter(session__in=within, call_id__in=calls, revision=0)
    return frozenset(
        row.call_id
        for row in rows.select_related("session")
        if not (rules.refusal_for(caller, row) or rules.has_approved(caller, row))
    )
