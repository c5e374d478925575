"""The crash test's audit passes a sound record, and reports each way of damaging it."""

import copy
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from benchmarks.crashes.audit import FAULTS, audit
from benchmarks.crashes.evidence import CustomerSession, Evidence, Kill, Probe, Spend, select
from benchmarks.crashes.model import Model
from benchmarks.crashes.till import USD_PER_USER_DAY, file_content

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
AT, HALF = NOON.timestamp(), USD_PER_USER_DAY / 2
TOOLS = ("waive", "remember", "receipt", "charge")  # Each is also its call's id and tag.
FIRST, SECOND = "token:first#2", "token:second#3"


def reply(name):
    usage = {"inputTokens": 10, "outputTokens": 5}
    yield "message.appended", {"messageId": name, "delta": name}
    yield "message.completed", {"messageId": name, "text": name, "usage": usage, "costUsd": HALF}


def ran(tool, status="completed", output="ok"):
    yield "action.started", {"callId": tool}
    if tool == "receipt":
        yield "file.created", {"callId": tool, "id": "made", "size": 2000}
    yield "action.result", {"callId": tool, "toolName": tool, "status": status, "output": output}


def sound_evidence():
    """Ada's one turn has an upload, a crash, an edited approval and a host's death."""
    upload, edit = {"id": "sent", "size": 2000}, {"callId": "waive", "input": {"cents": 5}}
    actions = [{"callId": tool, "toolName": tool, "input": {"tag": tool}} for tool in TOOLS]
    events = [
        ("message.received", {"text": "Hi", "sender": "person:ada", "attachments": [upload]}),
        ("turn.started", {}),
        ("turn.resumed", {"reason": "crash"}),
        *reply("one"),
        ("actions.requested", {"actions": actions}),
        ("approval.requested", {"callId": "waive", "input": {}, "policy": {"count": 2}}),
        ("approval.updated", edit | {"by": SECOND}),
        (
            "approval.resolved",
            edit | {"decision": "approve", "by": FIRST, "earlierApprovers": [SECOND]},
        ),
        *ran("waive"),
        *ran("remember", output={"remember": "person:ada"}),
        *ran("receipt"),
        *ran("charge", "unknown"),
        *reply("two"),
        ("turn.completed", {"result": "two"}),
        ("session.waiting", {"reason": "message"}),
    ]
    log = [
        {"index": index, "type": kind, "turnId": "turn", "at": NOON.isoformat(), "data": data}
        for index, (kind, data) in enumerate(events)
    ]
    streamed = copy.deepcopy(log)
    streamed[2] = {"index": 2, "type": "hidden"}
    ada = CustomerSession("till", "ada", "ses", accepted=["Hi"], with_upload=["Hi"])
    ada.decided, ada.edited, ada.refused_at = {"waive": "approve"}, {"waive": 5}, [AT + 1]
    ada.streamed, ada.answered = streamed, copy.deepcopy(streamed[:7])
    runs = {tool: [tool] for tool in TOOLS} | {f"{tool}:user": ["ada"] for tool in TOOLS}
    model = Model({("Hi", 0): AT, ("Hi", 1): AT})
    model.requests["Hi"] = 3
    paid = Spend("ses", "turn", "till", "person:ada", AT, HALF, 10, 5, False, False)
    return Evidence(
        [ada],
        {"ses": log},
        runs | {"waive:cents": ["5"]},
        model,
        kills=[Kill(AT, AT, "till", in_flight=True)],
        spend=[replace(paid, usd=0.0001, cut_off=True), paid, paid],
        memory=[("till", "person:ada", "remember")],
        listed={"ada": ["ses"]},
        downloads={"sent": file_content("Hi"), "made": file_content("receipt")},
    )


def data(evidence, kind, number=0):
    return select(evidence.logs["ses"], kind)[number]


def ada(evidence):
    return evidence.sessions[0]


def change_row(evidence, number, **fields):
    evidence.spend[number] = replace(evidence.spend[number], **fields)


def probed(kind, status):
    return lambda e: ada(e).probes.append(Probe(kind, "", status))


DAMAGE = {
    "messages lost or doubled": {
        "a message is gone": lambda e: ada(e).accepted.append("Lost"),
        "a session is gone": lambda e: e.logs.clear(),
        "nobody was told of a session": lambda e: e.logs.update(other=[]),
        "a user cannot list their session": lambda e: e.listed["ada"].clear(),
    },
    "streamed events missing or changed": {
        "a delta changed": lambda e: ada(e).streamed[3]["data"].update(delta="other"),
        "a delta had no text": lambda e: ada(e).streamed[3]["data"].pop("delta"),
        "a delta was hidden": lambda e: ada(e).streamed[3].update(type="hidden"),
        "a stream had a gap": lambda e: ada(e).streamed.pop(1),
        "the log's end is gone": lambda e: e.logs["ses"].pop(),
        "a send's delta changed": lambda e: ada(e).answered[3]["data"].update(delta="other"),
        "a send's stream had a gap": lambda e: ada(e).answered.pop(3),
    },
    "writes repeated": {
        "a plain one": lambda e: e.tool_runs["charge"].append("charge"),
        "an approved one": lambda e: e.tool_runs["waive"].append("waive"),
    },
    "finished steps repeated": {
        "a reply": lambda e: e.model.last_asked.update({("Hi", 0): AT + 1}),
        "a read": lambda e: e.tool_runs["receipt"].extend(["receipt"] * 2),
    },
    "results that misstate what ran": {
        "completed with no run": lambda e: e.tool_runs.pop("remember"),
        "a denied call ran": lambda e: ada(e).decided.update(waive="deny"),
        "failed after one kill": lambda e: data(e, "action.result", 2).update(status="failed"),
        "unknown for another agent's kill": lambda e: setattr(ada(e), "agent", "other"),
        "unknown for an old kill": lambda e: setattr(e, "kills", [Kill(0, 1, "till", True)]),
    },
    "sessions stuck": {"no answer came": lambda e: setattr(ada(e), "stuck", True)},
    "turns failed": {
        "for no budget": lambda e: (
            e.logs["ses"][-2].update(type="turn.failed", data={"code": "crash_loop", "message": ""})
            or ada(e).streamed.clear()
        )
    },
    "log rules broken": {
        "one person approved twice": lambda e: data(e, "approval.updated").update(by=FIRST),
        "decided twice": lambda e: e.logs["ses"][7].update(e.logs["ses"][8], index=7),
    },
    "errors of the server": {
        "a request failed": lambda e: setattr(ada(e), "error", "500"),
        "a traceback": lambda e: e.server_errors.append("Traceback"),
    },
    "decisions lost": {
        "a decision": lambda e: ada(e).decided.update(other="deny"),
        "an edit": lambda e: data(e, "approval.resolved").pop("input"),
    },
    "approvals by the wrong people": {
        "in the log": lambda e: data(e, "approval.resolved").update(by="token:outsider#4"),
        "an outsider was let through": probed("approvals by the wrong people", 200),
    },
    "calls run with an input that was not approved": {
        "the first amount": lambda e: e.tool_runs.update({"waive:cents": ["900"]})
    },
    "work under the wrong sender": {
        "a message": lambda e: data(e, "message.received").update(sender="person:bob"),
        "a call": lambda e: e.tool_runs.update({"charge:user": ["bob"]}),
        "a call for nobody": lambda e: e.tool_runs.pop("charge:user"),
        "a charge": lambda e: change_row(e, 1, sender="person:bob"),
    },
    "data that reached another user": {
        "a session is listed": lambda e: e.listed.update(bob=["ses"]),
        "a session or a file is served": probed("data that reached another user", 200),
        "a note is stored": lambda e: e.memory.append(("till", "person:bob", "remember")),
        "a note is read": lambda e: data(e, "action.result", 1)["output"].update(other="bob"),
    },
    "memory lost": {"a note": lambda e: e.memory.clear()},
    "spend lost or doubled": {
        "a reply is free": lambda e: e.spend.pop(),
        "a reply is paid twice": lambda e: e.spend.append(e.spend[-1]),
        "a reply has another price": lambda e: change_row(e, 1, usd=HALF / 2),
        "a call that was cut off is free": lambda e: e.spend.pop(0),
        "a call that was cut off is paid twice": lambda e: e.spend.insert(0, e.spend[0]),
        "a row has no turn": lambda e: change_row(e, 0, turn_id="other"),
    },
    "reservations left behind": {"one is held": lambda e: change_row(e, 0, is_reserved=True)},
    "budgets not held": {
        "a call past the budget": lambda e: e.spend.reverse(),
        "a refusal with money left": lambda e: ada(e).refused_at.append(AT - 1),
        "a refused user is let in": probed("budgets not held", 200),
    },
    "files lost or changed": {
        "an upload is missing": lambda e: e.downloads.update(sent=None),
        "an upload changed": lambda e: e.downloads.update(sent=file_content("other")),
        "a message lost its upload": lambda e: data(e, "message.received").pop("attachments"),
        "a receipt changed": lambda e: e.downloads.update(made=file_content("other")),
        "a result names no file": lambda e: data(e, "action.result").update(files=[{"id": "x"}]),
    },
}


def test_a_sound_record_has_no_fault():
    assert list(audit(sound_evidence())) == []


@pytest.mark.parametrize("kind", FAULTS)
def test_damage_is_reported_as_its_kind_of_fault(kind):
    for name, damage in DAMAGE[kind].items():
        damage(evidence := sound_evidence())
        assert kind in {found for found, _ in audit(evidence)}, name
