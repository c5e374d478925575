"""Rows put straight into the test database, for what a real server could not reach quickly."""

from datetime import timedelta

from django.utils import timezone

from sessions.ids import new_id
from sessions.log.records import encode
from sessions.models import Approval, Event, Session, Spend, Turn


def add_session(agent="shop", events=()):
    session = Session.objects.create(
        id=new_id("ses"),
        agent=agent,
        channel="http",
        key=new_id("key"),
        status="waiting",
        waiting_for="message",
        next_index=len(events),
    )
    Event.objects.bulk_create(
        Event(session=session, index=index, type=data.type, at=timezone.now(), data=encode(data))
        for index, data in enumerate(events)
    )
    return session


def add_turn(agent="shop", **fields):
    fields = {"state": "completed", "cost_usd": 0, "first_index": 0} | fields
    turn = Turn.objects.create(
        uid=new_id("turn"), session=add_session(agent), agent=agent, **fields
    )
    if turn.state in ("completed", "failed") and not turn.direct:
        Spend.objects.create(
            id=new_id("spend"),
            at=turn.created_at,
            agent=agent,
            top_id=turn.session_id,
            session_id=turn.session_id,
            turn_uid=turn.uid,
            input_tokens=turn.input_tokens,
            output_tokens=turn.output_tokens,
            usd=turn.cost_usd,
        )
    return turn


def add_approval(agent="shop", age=timedelta(), **fields):
    asked = timezone.now() - age
    fields = {"tool_name": "refund", "input": "{}", "expires_at": asked + timedelta(7)} | fields
    return Approval.objects.create(
        session=add_session(agent),
        call_id=new_id("call"),
        kind="approval",
        created_at=asked,
        **fields,
    )
