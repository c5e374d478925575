"""What a run covered and cost, as the JSON of its part."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from benchmarks.crashes.evidence import Evidence, Lifetime, select, time_of
from benchmarks.crashes.till import FOR_FINANCE
from benchmarks.log_rules import ENDS, Event, defers

_WORK = ("message.appended", "action.started", "action.result", "session.waiting")


def figures_of(evidence: Evidence, lives: list[Lifetime]) -> dict[str, Any]:
    kinds = Counter((bool(kill.host_of), kill.in_flight) for kill in evidence.kills)
    timed = [life for life in lives if life.was_left_alone]
    starts = sum(life.cpu_to_start for life in lives)
    return {
        "kills": {"of the server": kinds[False, True], "of a host": kinds[True, True]},
        "kills not counted": {
            "of the server": kinds[False, False],
            "of a host": kinds[True, False],
        },
        "covered": _covered(evidence),
        "CPU seconds": {
            "server starts": round(starts, 1),
            "servers and hosts at work": round(sum(life.cpu_in_all for life in lives) - starts, 1),
            "clients, model and audit": round(time.process_time(), 1),
        },
        "seconds": {
            "start to ready": [round(life.ready - life.started, 2) for life in lives],
            "ready to a turn going on": [
                round(each, 2) for log in evidence.logs.values() for each in _recovery(log, timed)
            ],
        },
    }


def _covered(evidence: Evidence) -> dict[str, int]:
    sessions = evidence.sessions
    events = [event for log in evidence.logs.values() for event in log]
    statuses = Counter(data["status"] for data in select(events, "action.result"))
    resolved = select(events, "approval.resolved")
    probes = Counter(probe.kind for session in sessions for probe in session.probes)
    return {
        "sessions": len(evidence.logs),
        "messages accepted": sum(len(session.accepted) for session in sessions),
        "events streamed": sum(len(session.streamed) for session in sessions),
        "events in the answers to sends": sum(len(session.answered) for session in sessions),
        "turns taken back": select(events, "turn.resumed").count({"reason": "crash"}),
        "half replies withdrawn": len(select(events, "message.discarded")),
        "tool calls": statuses.total(),
        "tool calls completed": statuses["completed"],
        "writes reported as unknown": statuses["unknown"],
        "calls failed after two kills": statuses["failed"],
        "safe calls run again": sum(
            len(runs) > 1 for tag, runs in evidence.tool_runs.items() if ":" not in tag
        ),
        "approvals decided": len(resolved),
        "with wait=False": sum(map(defers, events)),
        "with an edit": sum(len(session.edited) for session in sessions),
        "by two people": sum("earlierApprovers" in data for data in resolved),
        "by a group": sum(data["toolName"] in FOR_FINANCE for data in resolved),
        "tried from outside the group": probes["approvals by the wrong people"],
        "end users": len(evidence.listed),
        "notes in memory": len(evidence.memory),
        "reads tried by another user": probes["data that reached another user"],
        "model calls in the ledger": len(evidence.spend),
        "reservations cut off": sum(row.cut_off for row in evidence.spend),
        "messages refused for a budget": sum(len(session.refused_at) for session in sessions),
        "tried again over the budget": probes["budgets not held"],
        "files uploaded": sum(len(session.with_upload) for session in sessions),
        "files made by a tool": len(select(events, "file.created")),
    }


def _recovery(log: list[Event], lives: list[Lifetime]) -> Iterator[float]:
    """Yield, for each turn that one of `lives` took back, the time from ready to its next work."""
    for event in log:
        if event["type"] == "turn.resumed" and event["data"]["reason"] == "crash":
            at = time_of(event)
            later = (e for e in log[event["index"] :] if e["turnId"] == event["turnId"])
            work = next((time_of(e) for e in later if e["type"] in (*_WORK, *ENDS)), float("inf"))
            yield from (max(work - it.ready, 0) for it in lives if it.started <= at <= it.killed)
