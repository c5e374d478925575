"""Each model call is in the ledger once, and a user is refused from when their budget is gone."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.crashes.audit.end_users import is_sender
from benchmarks.crashes.evidence import (
    CustomerSession,
    Evidence,
    Fault,
    Spend,
    select,
    time_of,
    topics_of,
)
from benchmarks.crashes.till import USD_PER_USER_DAY
from benchmarks.log_rules import Event

_MISCOUNTED, _NOT_HELD = "spend lost or doubled", "budgets not held"
_DAY_SECONDS = 24 * 3600


def faults_of(evidence: Evidence) -> Iterator[Fault]:
    by_turn: defaultdict[str, list[Spend]] = defaultdict(list)
    by_day: defaultdict[tuple[str, float], list[Spend]] = defaultdict(list)
    for row in evidence.spend:
        by_turn[row.turn_id].append(row)
        by_day[row.sender, row.at // _DAY_SECONDS].append(row)
        if row.is_reserved:
            yield "reservations left behind", row.turn_id
    for session, log in evidence.logged_sessions():
        for turn_id, topic in topics_of(log).items():
            own = [event for event in log if event["turnId"] == turn_id]
            rows, requests = by_turn.pop(turn_id, []), evidence.model.requests[topic]
            yield from ((kind, f"{turn_id} {why}") for kind, why in _of_turn(session, own, rows))
            # Without a budget nothing is reserved, so a call that a crash cut off has no row.
            if session.user and len(rows) < requests:
                yield _MISCOUNTED, f"{turn_id} has {len(rows)} rows for {requests} requests"
    yield from ((_MISCOUNTED, f"{turn_id} is in no log") for turn_id in by_turn)

    for (sender, _), rows in by_day.items():
        # The last reply may pass the budget.
        if sender.startswith("person:") and _use_it_up(rows[:-1]):
            yield _NOT_HELD, f"{sender} had a model call past the budget"
    for session in evidence.sessions:
        failures = (e for e in evidence.logs.get(session.session_id, ()) if _is_refusal(e))
        for at in (*session.refused_at, *map(time_of, failures)):
            # A refusal that arrives just after midnight was given on the day before.
            days = (by_day.get((f"person:{session.user}", t // _DAY_SECONDS)) for t in (at, at - 5))
            if not any(_use_it_up([r for r in rows or () if r.at <= at + 0.001]) for rows in days):
                yield _NOT_HELD, f"{session.user} was refused with money left"


def _of_turn(session: CustomerSession, events: list[Event], rows: list[Spend]) -> Iterator[Fault]:
    replies = Counter(
        (data["usage"]["inputTokens"], data["usage"]["outputTokens"], round(data["costUsd"], 9))
        for data in select(events, "message.completed")
    )
    paid = Counter(
        (r.input_tokens, r.output_tokens, round(r.usd, 9)) for r in rows if not r.cut_off
    )
    if paid != replies:
        yield _MISCOUNTED, f"has {paid.total()} rows that do not fit {replies.total()} replies"
    crashes = select(events, "turn.resumed").count({"reason": "crash"})
    if (cut_off := sum(row.cut_off for row in rows)) > crashes:
        yield _MISCOUNTED, f"has {cut_off} calls that were cut off, and {crashes} crashes"
    for row in rows:
        if row.agent != session.agent or not is_sender(row.sender, session):
            yield "work under the wrong sender", f"was charged to {row.sender} of {row.agent}"


def _use_it_up(rows: list[Spend]) -> bool:
    return round(USD_PER_USER_DAY - sum(row.usd for row in rows), 9) <= 0


def _is_refusal(event: Event) -> bool:
    return bool(event["type"] == "turn.failed" and event["data"]["code"] == "budget_exhausted")
