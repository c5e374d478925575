"""The rules that every session's log keeps, checked on its public events alone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

Event = dict[str, Any]

ENDS = ("turn.completed", "turn.failed")
_TASK_ENDS = ("session.completed", "session.failed")
_ABOUT_THE_SESSION = ("session.started", "session.forked", "session.waiting", *_TASK_ENDS)


def broken_rules(events: list[Event]) -> list[str]:
    """Check a session that is running, parked or idle. An idle one must have nothing open."""
    if [event["index"] for event in events] != list(range(len(events))):
        return ["the indexes have a gap"]
    turns: dict[str, list[Event]] = {}
    deferred: dict[str, list[Event]] = {}  # By call, the events from its request on.
    for event in events:
        call = event["data"].get("afterApproval", event["data"]).get("callId")
        if call in deferred or defers(event):
            deferred.setdefault(call, []).append(event)
            # The turn that asked may have ended, so its own rules do not cover what follows.
            if not defers(event) and event["turnId"] == deferred[call][0]["turnId"]:
                continue
        if event["type"] not in _ABOUT_THE_SESSION:
            turns.setdefault(event["turnId"], []).append(event)
    if any(event["type"] in _TASK_ENDS for event in events[:-1]) and not _is_fork(events):
        return ["the task has events after its end"]
    idle = events[-1]["data"] == {"reason": "message"} or events[-1]["type"] in _TASK_ENDS
    broken = [f"{turn}: {rule}" for turn, own in turns.items() for rule in _of_turn(own, idle)]
    broken += [f"{c}: {rule}" for c, own in deferred.items() for rule in _of_deferred(own, idle)]
    return [*broken, *_one_turn_at_a_time(events), *_enough_approvers(events)]


def _enough_approvers(events: list[Event]) -> Iterator[str]:
    """An approved call has as many different approvers as its policy asks, since its last edit."""
    needed: dict[str, int] = {}
    given: dict[str, set[str]] = {}
    inputs: dict[str, Any] = {}
    for event in events:
        kind, data = event["type"], event["data"]
        if kind == "approval.requested" and "count" in data.get("policy", {}):
            call = data["callId"]
            needed[call], given[call], inputs[call] = data["policy"]["count"], set(), data["input"]
        elif kind.startswith("approval.") and (call := data["callId"]) in needed:
            if data.get("input") not in (None, inputs[call]):
                given[call], inputs[call] = set(), data["input"]
            given[call].add(data["by"])
            if data.get("decision") == "approve" and len(given[call]) < needed[call]:
                yield f"{call} was approved by too few people"


def defers(event: Event) -> bool:
    policy = event["data"].get("policy", {}) if event["type"] == "approval.requested" else {}
    return policy.get("wait") is False


def _of_deferred(events: list[Event], idle: bool) -> Iterator[str]:
    """A call with `wait=False` is decided once, and then has one result in at most one turn."""
    kinds = [event["type"] for event in events]
    decisions = [e["data"]["decision"] for e in events if e["type"] == "approval.resolved"]
    for kind in ("approval.requested", "approval.resolved", "message.received", "action.result"):
        if kinds.count(kind) > 1:
            yield f"{kind} came twice"
    undecided = kinds[: kinds.index("approval.resolved")] if decisions else kinds
    if not all(kind.startswith("approval.") for kind in undecided):
        yield "it went on with its approval pending"
    if "action.started" in kinds and (decisions != ["approve"] or "message.received" not in kinds):
        yield "it started without approval"
    if "action.result" in kinds[:-1]:
        yield "it has events after its result"
    if idle and decisions and "action.result" not in kinds:
        yield "it was decided and has no result"


def _is_fork(events: list[Event]) -> bool:
    return any(event["type"] == "session.forked" for event in events)


def _is_relayed(event: Event) -> bool:
    """Whether it repeats what a subagent asked of a person, or how that was settled."""
    return bool(event["data"].get("childSessionId")) and not event["type"].startswith("subagent.")


def _of_turn(events: list[Event], idle: bool) -> Iterator[str]:
    kinds = [event["type"] for event in events]
    direct = kinds[0] != "message.received"
    ends = sum(kind in ENDS for kind in kinds)
    if ends > 1 or (ends and kinds[-1] not in ENDS):
        yield "it has events after its end"
    if idle and not (ends or direct):
        yield "it has no end"
    if kinds.count("turn.started") > 1 or kinds.count("message.received") > 1:
        yield "it began twice"
    yield from _of_calls([e for e in events if not _is_relayed(e)], over=bool(ends))
    yield from _of_subagents(events, over=bool(ends))
    yield from _of_replies(events, over=bool(ends))


def _of_calls(events: list[Event], over: bool) -> Iterator[str]:
    open_calls: set[str] = set()
    decisions: dict[str, str | None] = {}
    for event in events:
        kind, data = event["type"], event["data"]
        call = data.get("callId")
        if kind in ("file.read", "file.unreadable"):
            continue  # A tool's file is read after its call has ended.
        if call and call not in open_calls:
            yield f"{kind} is about {call}, which is not open"
        elif kind == "actions.requested":
            open_calls |= {action["callId"] for action in data["actions"]}
        elif "afterApproval" in data:
            open_calls.add(data["afterApproval"]["callId"])
        elif defers(event):
            open_calls.discard(data["callId"])
        elif kind == "message.completed" and open_calls:
            yield "the model was asked while a call was open"
        elif kind == "approval.requested":
            if call in decisions:
                yield f"approval of {call} was asked for twice"
            decisions[call] = None
        elif kind == "approval.resolved":
            if decisions[call]:
                yield f"{call} was decided twice"
            decisions[call] = data["decision"]
        elif kind == "action.started" and decisions.get(call, "approve") != "approve":
            yield f"{call} started without approval"
        elif kind == "action.result":
            open_calls.remove(call)
            if call in decisions and not decisions[call]:
                yield f"{call} ended with its approval pending"
    if over and open_calls:
        yield f"{sorted(open_calls)} have no result"


def _of_subagents(events: list[Event], over: bool) -> Iterator[str]:
    seen: set[str] = set()
    unsettled: set[str] = set()
    for event in events:
        kind, data = event["type"], event["data"]
        if not data.get("childSessionId"):
            continue
        call = data["callId"]
        if kind.endswith((".started", ".requested")):
            if call in seen:
                yield f"{kind} came twice for {call}"
            seen.add(call)
            unsettled.add(call)
        elif call in unsettled:
            unsettled.remove(call)
        else:
            yield f"{kind} is about {call}, which is not open"
    # A fork has no subagent to hear from, and closes only the call.
    asks = {event["data"]["callId"] for event in events if _is_relayed(event)}
    if over and unsettled & asks:
        yield f"{sorted(unsettled & asks)} of subagents are still pending"


def _of_replies(events: list[Event], over: bool) -> Iterator[str]:
    streamed: dict[str, str] = {}
    closings: Counter[str] = Counter()
    for event in events:
        kind, data = event["type"], event["data"]
        if kind.endswith(".appended"):
            text = data["delta"] if kind == "message.appended" else ""
            streamed[data["messageId"]] = streamed.get(data["messageId"], "") + text
        elif kind in ("message.completed", "message.discarded"):
            closings[data["messageId"]] += 1
            text = streamed.pop(data["messageId"], "")
            if data.get("text", text) != text:
                yield "a reply differs from its deltas"
    if max(closings.values(), default=1) > 1:
        yield "a reply was closed twice"
    if over and streamed:
        yield "half a reply was neither finished nor withdrawn"


def _one_turn_at_a_time(events: list[Event]) -> Iterator[str]:
    waiting: list[str] = []
    for event in events:
        if event["type"] == "message.received":
            waiting.append(event["turnId"])
        elif event["type"] == "turn.started" and waiting[:1] != [event["turnId"]]:
            yield f"{event['turnId']} started out of turn"
        elif event["type"] in ENDS and event["turnId"] in waiting:
            waiting.remove(event["turnId"])
