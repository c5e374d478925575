"""Checks the stored log against what clients were told and what the tools really did."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from benchmarks.crash_load import ASKED_CENTS, GATED, CustomerSession, Model
from benchmarks.log_rules import Event, broken_rules

FAULTS = (
    "messages lost or doubled",
    "decisions lost",
    "streamed events missing or changed",
    "writes repeated",
    "finished steps repeated",
    "results that misstate what ran",
    "sessions stuck",
    "turns failed",
    "log rules broken",
)
_DYING_SECONDS = 0.1
_WORK = ("message.appended", "action.started", "action.result", "session.waiting")


@dataclass(frozen=True)
class ProcessLifetime:
    """One server process, in seconds since the epoch."""

    started: float
    ready: float
    killed: float


@dataclass(frozen=True)
class Kill:
    """It took effect between these two times."""

    sent: float
    done: float
    of_host: bool


def faults_of(
    session: CustomerSession,
    log: list[Event],
    tool_runs: dict[str, list[str]],
    model: Model,
    kills: Sequence[Kill] = (),
) -> Iterator[tuple[str, str]]:
    """Yield each fault's kind and what it concerns. `tool_runs` has call ids by tag."""
    said = [data["text"] for data in select(log, "message.received") if "afterApproval" not in data]
    if said != session.accepted:
        yield "messages lost or doubled", str(session.accepted)
    if {d["callId"]: d["decision"] for d in select(log, "approval.resolved")} != session.decided:
        yield "decisions lost", str(session.decided)
    if log[: len(session.streamed)] != session.streamed:
        yield "streamed events missing or changed", ""
    if session.stuck or log[-1]["data"] != {"reason": "message"}:
        yield "sessions stuck", log[-1]["type"]
    yield from (("turns failed", data["code"]) for data in select(log, "turn.failed"))
    yield from (("log rules broken", rule) for rule in broken_rules(log))
    yield from _of_tools(session, log, tool_runs, kills)
    yield from _of_model(log, model)


def _of_tools(
    session: CustomerSession,
    log: list[Event],
    tool_runs: dict[str, list[str]],
    kills: Sequence[Kill],
) -> Iterator[tuple[str, str]]:
    statuses = {data["callId"]: data["status"] for data in select(log, "action.result")}
    starts = Counter(data["callId"] for data in select(log, "action.started"))
    for action in (a for data in select(log, "actions.requested") for a in data["actions"]):
        call_id, tool, tag = action["callId"], action["toolName"], action["input"]["tag"]
        runs, once_only = tool_runs.get(tag, []), tool in ("charge", *GATED)
        if set(runs) - {call_id} or (once_only and len(runs) > 1):
            yield "writes repeated", tag
        if set(tool_runs.get(f"{tag}:cents", ())) - {str(session.edited.get(call_id, ASKED_CENTS))}:
            yield "decisions lost", f"{tag} ran with another amount"
        met = _kills_during(log, call_id, kills)
        of_hosts = sum(kill.of_host for kill in met)
        # After a host's death, a safe call runs once more under the same `action.started`.
        if len(runs) > starts[call_id] + min(of_hosts, starts[call_id]):
            yield "finished steps repeated", tag
        if tool in GATED and call_id not in session.decided:
            # Nobody is asked about a call whose input no host lived to check.
            truthful = statuses.get(call_id) == "failed" and of_hosts >= 2 and not runs
        elif tool in GATED and session.decided[call_id] != "approve":
            truthful = statuses.get(call_id) == "denied" and not runs
        elif statuses.get(call_id) == "unknown":
            truthful = (bool(met) or not kills) if once_only else of_hosts >= 2
        elif statuses.get(call_id) == "failed":
            truthful = of_hosts >= 2 and (tool == "look" or not runs)
        else:
            truthful = statuses.get(call_id) == "completed" and bool(runs)
        if not truthful:
            told = [d["output"] for d in select(log, "action.result") if d["callId"] == call_id]
            counts = f"{len(runs)} runs, {len(met)} kills, {of_hosts} of hosts"
            yield "results that misstate what ran", f"{tag}: {tool}, {counts}, {told}"


def _kills_during(log: list[Event], call_id: str, kills: Sequence[Kill]) -> list[Kill]:
    """Those from the model's request for a call to its result."""
    times = [
        _time(event)
        for event in log
        if any(
            each.get("callId") == call_id for each in event["data"].get("actions", [event["data"]])
        )
    ]
    # A killed process takes a moment to end, and an event's time is cut to the millisecond.
    first, last = times[0] - _DYING_SECONDS, times[-1] + 0.001
    return [kill for kill in kills if first <= kill.done and kill.sent <= last]


def _of_model(log: list[Event], model: Model) -> Iterator[tuple[str, str]]:
    texts = {
        event["turnId"]: event["data"].get("afterApproval", {}).get("callId", event["data"]["text"])
        for event in log
        if event["type"] == "message.received"
    }
    steps: Counter[str] = Counter()
    for event in log:
        if event["type"] == "message.completed":
            text = texts[event["turnId"]]
            # An event's time is cut to the millisecond.
            if model.last_asked[text, steps[text]] > _time(event) + 0.001:
                yield "finished steps repeated", f"{text}/{steps[text]}"
            steps[text] += 1


def recovery_seconds(log: list[Event], lives: list[ProcessLifetime]) -> Iterator[float]:
    """Yield, for each turn that one of `lives` took back, the time from ready to its next work."""
    for event in log:
        if event["type"] == "turn.resumed" and event["data"]["reason"] == "crash":
            later = (e for e in log[event["index"] :] if e["turnId"] == event["turnId"])
            work = next((_time(e) for e in later if e["type"] in _WORK), float("inf"))
            for life in lives:
                if life.started <= _time(event) <= life.killed:
                    yield max(work - life.ready, 0)


def select(log: list[Event], kind: str) -> list[dict[str, Any]]:
    return [event["data"] for event in log if event["type"] == kind]


def _time(event: Event) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()
