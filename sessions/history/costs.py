"""Tokens and estimated cost, read from the log and from the calls that were cut off."""

import json

from django.db.models import Case, Subquery, Value, When
from django.db.models.functions import Coalesce, NullIf

from agentserve.sdk.events import (
    CompactionCompleted,
    MessageCompleted,
    SessionForked,
    SubagentCompleted,
    SubagentStarted,
    Usage,
)
from sessions.history.turn_state import TurnState
from sessions.log import spend
from sessions.models import Event, Session, Spend

_PAID = (MessageCompleted.type, CompactionCompleted.type, SubagentCompleted.type)
_KINDS = (*_PAID, SessionForked.type, SubagentStarted.type)
# A reply's private part is large, and says nothing of cost.
_REPORT = Case(When(type=SubagentCompleted.type, then="private"))
_TOP = Coalesce(NullIf("root_id", Value("")), "id")


def session_cost(session_id: str) -> tuple[TurnState, dict[str, TurnState]]:
    """Return the total, and each turn's share. A fork does not pay again for what it copied.

    Subagents are included, those still at work with what they have spent so far.
    """
    total, turns, started = _logged(session_id)
    top = Session.objects.filter(id=session_id).values(top=_TOP)
    calls = Spend.objects.filter(top_id=Subquery(top))
    if not (cut_off := list(calls.filter(cut_off=True).exclude(Spend.under_way()))):
        return total, turns
    parents = dict(calls.values_list("session_id", "parent_id").distinct())
    turn_of = {
        below: turn for child, turn in started.items() for below in spend.within(child, parents)
    }
    for call in cut_off:
        own = call.session_id == session_id
        if turn_id := call.turn_uid if own else turn_of.get(call.session_id):
            usage = Usage(input_tokens=call.input_tokens, output_tokens=call.output_tokens)
            for tally in (total, turns.setdefault(turn_id, TurnState())):
                tally.spend(usage, call.usd, call.usd or 0)
    return total, dict(sorted(turns.items()))  # Turn ids sort by age.


def _logged(session_id: str) -> tuple[TurnState, dict[str, TurnState], dict[str, str]]:
    """Also return the turn that started each child session."""
    total, turns = TurnState(), dict[str, TurnState]()
    started: dict[str, str] = {}
    at_work: dict[str, str] = {}
    rows = Event.objects.filter(session_id=session_id, type__in=_KINDS).order_by("index")
    for kind, turn_id, data, report in rows.values_list("type", "turn_uid", "data", _REPORT):
        if kind == SessionForked.type:
            total, turns, started, at_work = TurnState(), {}, {}, {}
        elif kind == SubagentStarted.type:
            child_id = SubagentStarted.model_validate_json(data).child_session_id
            started[child_id] = at_work[child_id] = turn_id
        elif kind == SubagentCompleted.type:
            done = SubagentCompleted.model_validate_json(data)
            del at_work[done.child_session_id]
            for tally in (total, turns[turn_id]):
                tally.spend(done.usage, done.cost_usd, json.loads(report)["knownUsd"])
        elif kind == CompactionCompleted.type:
            summary = CompactionCompleted.model_validate_json(data)
            for tally in (total, turns.setdefault(turn_id, TurnState())):
                tally.spend(summary.usage, summary.cost_usd, summary.cost_usd or 0)
        else:
            reply = MessageCompleted.model_validate_json(data)
            total.count(reply)
            turns.setdefault(turn_id, TurnState()).count(reply)
    for child_id, turn_id in at_work.items():
        so_far = _logged(child_id)[0]
        for tally in (total, turns[turn_id]):
            tally.spend(so_far.usage, so_far.cost_usd, so_far.known_usd)
    return total, turns, started
