"""One session's log must fit what its customer was told, and what ran."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.crashes.evidence import (
    CustomerSession,
    Fault,
    Kill,
    actions_of,
    select,
    time_of,
    topics_of,
)
from benchmarks.crashes.model import Model
from benchmarks.crashes.till import ASKED_CENTS, NEED_APPROVAL, READS, SAFE_TO_REPEAT
from benchmarks.log_rules import ENDS, Event, broken_rules

_DYING_SECONDS = 0.1
# What an end user must be shown of each type of event, where the event has it.
_SHOWN = {
    "message.appended": {"messageId", "delta"},
    "message.discarded": {"messageId"},
    "message.completed": {"messageId", "text"},
    "action.result": {"callId", "status"},
    "approval.resolved": {"callId", "decision"},
    "file.created": {"id", "url"},
    **{end: {"result", "code"} for end in ENDS},
}


def faults_of(
    session: CustomerSession,
    log: list[Event],
    tool_runs: dict[str, list[str]],
    model: Model,
    kills: Sequence[Kill] = (),
) -> Iterator[Fault]:
    """`tool_runs` has call ids by tag."""
    said = [data["text"] for data in select(log, "message.received") if "afterApproval" not in data]
    if said != session.accepted:
        yield "messages lost or doubled", str(session.accepted)
    if {d["callId"]: d["decision"] for d in select(log, "approval.resolved")} != session.decided:
        yield "decisions lost", str(session.decided)
    for index, shown in (*enumerate(session.streamed), *_numbered(session.answered)):
        if index >= len(log) or not _is_true_to(log[index], shown, session):
            yield "streamed events missing or changed", f"{index}: {shown}"
    if session.stuck or log[-1]["data"] != {"reason": "message"}:
        yield "sessions stuck", log[-1]["type"]
    for data in select(log, "turn.failed"):
        if not (session.user and data["code"] == "budget_exhausted"):  # `budgets` checks those.
            yield "turns failed", data["code"]
    yield from (("log rules broken", rule) for rule in broken_rules(log))
    yield from _of_tools(session, log, tool_runs, kills)
    yield from _of_model(log, model)


def _numbered(answered: list[Event]) -> Iterator[tuple[int, Event]]:
    """Where each event should be. A send's stream starts where it likes, and then has no gap."""
    index = -1
    for event in answered:
        begins = event["type"] == "message.received" and event["index"] > index
        index = event["index"] if begins else index + 1
        yield index, event


def _is_true_to(logged: Event, shown: Event, session: CustomerSession) -> bool:
    if not session.user:
        return shown == logged
    if shown["type"] == "hidden":
        return shown["index"] == logged["index"] and logged["type"] not in _SHOWN
    if logged["type"] == "turn.failed":  # An end user gets other words.
        shown = shown | {"data": shown["data"] | {"message": logged["data"]["message"]}}
    needed = _SHOWN.get(logged["type"], set()) & logged["data"].keys()
    return _is_part(shown, logged) and needed <= shown["data"].keys()


def _is_part(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(name in whole and _is_part(part[name], whole[name]) for name in part)
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_part, part, whole))
    return bool(part == whole)


def _of_tools(
    session: CustomerSession,
    log: list[Event],
    tool_runs: dict[str, list[str]],
    kills: Sequence[Kill],
) -> Iterator[Fault]:
    results = {data["callId"]: data for data in select(log, "action.result")}
    starts = Counter(data["callId"] for data in select(log, "action.started"))
    spans = _spans(log)
    for action in actions_of(log):
        call_id, tool, tag = action["callId"], action["toolName"], action["input"]["tag"]
        runs, once_only = tool_runs.get(tag, []), tool not in SAFE_TO_REPEAT
        status = results.get(call_id, {}).get("status")
        if set(runs) - {call_id} or (once_only and len(runs) > 1):
            yield "writes repeated", tag
        if set(tool_runs.get(f"{tag}:cents", ())) - {str(session.edited.get(call_id, ASKED_CENTS))}:
            yield "calls run with an input that was not approved", tag
        met = [k for k in _kills_during(*spans[call_id], kills) if k.host_of in ("", session.agent)]
        of_hosts = sum(bool(kill.host_of) for kill in met)
        # After a host's death, a safe call runs once more under the same `action.started`.
        if len(runs) > starts[call_id] + min(of_hosts, starts[call_id]):
            yield "finished steps repeated", tag
        if tool in NEED_APPROVAL and call_id not in session.decided:
            # Nobody is asked about a call whose input no host lived to check.
            truthful = status == "failed" and of_hosts >= 2 and not runs
        elif tool in NEED_APPROVAL and session.decided[call_id] != "approve":
            truthful = status == "denied" and not runs
        elif status == "unknown":
            truthful = (bool(met) or not kills) if once_only else of_hosts >= 2
        elif status == "failed":
            truthful = of_hosts >= 2 and (tool in READS or not runs)
        else:
            truthful = status == "completed" and bool(runs)
        if not truthful:
            counts = f"{len(runs)} runs, {len(met)} kills, {of_hosts} of hosts"
            yield "results that misstate what ran", f"{tag}: {counts}, {results.get(call_id)}"


def _spans(log: list[Event]) -> dict[str, tuple[float, float]]:
    """For each call, the times of the model's request for it and of its last event."""
    spans: dict[str, tuple[float, float]] = {}
    for event in log:
        for each in event["data"].get("actions", [event["data"]]):
            if (call_id := each.get("callId")) and not event["type"].startswith("file."):
                at = time_of(event)
                spans[call_id] = spans.get(call_id, (at, at))[0], at
    return spans


def _kills_during(first: float, last: float, kills: Sequence[Kill]) -> Sequence[Kill]:
    # A killed process takes a moment to end, and an event's time is cut to the millisecond.
    start = bisect_left(kills, first - _DYING_SECONDS, key=lambda kill: kill.done)
    return kills[start : bisect_right(kills, last + 0.001, key=lambda kill: kill.sent)]


def _of_model(log: list[Event], model: Model) -> Iterator[Fault]:
    topics, steps = topics_of(log), Counter[str]()
    for event in log:
        if event["type"] == "message.completed":
            text = topics[event["turnId"]]
            # An event's time is cut to the millisecond.
            if model.last_asked[text, steps[text]] > time_of(event) + 0.001:
                yield "finished steps repeated", f"{text}/{steps[text]}"
            steps[text] += 1
