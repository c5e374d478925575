"""What a user is shown of their own sessions."""

import json
import re

from agentserve.sdk.events import DATA_TYPES, parse_event
from agentserve.testing import call, calls, fail, say
from tests.end_users.conftest import new_id
from tests.end_users.privacy.reading import WITHHELD, events_on_every_transport, mcp_call
from tests.servers import Chat, data, error_of, eventually, ok, types

# Written out, so that showing one more field takes a change here too.
SHOWN = {
    "session.started": "agent channel",
    "session.forked": "fromSessionId atIndex",
    "session.waiting": "reason",
    "message.received": "text sender attachments",
    "message.appended": "messageId delta",
    "message.discarded": "messageId",
    "message.completed": "messageId text finishReason",
    "actions.requested": "callId toolName",
    "action.started": "callId toolName",
    "action.result": "callId toolName status isError",
    "file.created": "callId id name mediaType size url",
    "approval.requested": "callId toolName expiresAt",
    "approval.resolved": "callId toolName decision",
    "question.requested": "callId question options clientCall",
    "question.answered": "callId",
    "question.cancelled": "callId",
    "turn.completed": "result output citations",
    "turn.failed": "partialText",
}


def marked(kind, names):
    return {name: f"<{kind} {name}>" for name in [*names, "fieldOfALaterRelease"]}


def test_every_field_of_every_type_of_event_is_withheld_unless_it_is_listed(
    users_site, as_user, scripts
):
    user = new_id()
    chat = scripts.start(as_user(user, "bank"), user, say("Hello."))
    start = len(chat.settle())
    added = {
        kind: marked(kind, [field.alias for field in shape.model_fields.values()])
        for kind, shape in DATA_TYPES.items()
    }
    one_call = marked("actions.requested", ["callId", "toolName", "input"])
    added["actions.requested"]["actions"] = [one_call]
    added["later.release"] = marked("later.release", ["text"])
    users_site.run_python(f"""
import json
from django.db import transaction
from django.utils import timezone
from sessions.models import Event, Session
with transaction.atomic():
    for index, (kind, data) in enumerate({added!r}.items(), {start}):
        row = dict(index=index, type=kind, at=timezone.now(), data=json.dumps(data))
        Event.objects.create(session_id={chat.id!r}, **row)
    Session.objects.filter(id={chat.id!r}).update(next_index={start + len(added)})
""")
    events = events_on_every_transport(chat)[start:]
    assert set(re.findall("<(.+?)>", json.dumps(events))) == {
        f"{kind} {name}" for kind, names in SHOWN.items() for name in names.split()
    }
    for event, kind in zip(events, added, strict=True):
        is_shown = kind in (*SHOWN, "turn.queued", "turn.started")
        assert event["type"] == kind if is_shown else event.keys() == {"index", "type"}
    ok(chat.agent.delete(chat.path))  # Other tests' pages could not read these events.


def test_a_user_sees_replies_and_names_of_tools_and_nothing_of_how_they_came_about(
    users_site, as_user, scripts
):
    user, job, request = new_id(), f"withheld-job {new_id()}", f"withheld-request {new_id()}"
    scripts.plan(job, say("withheld-finding"))
    scripts.plan(request, say("withheld-invoice"))
    reads = [call("risk", account="withheld-input"), call("risk", account="withheld-unknown")]
    chat = scripts.start(
        as_user(user, "bank"),
        user,
        fail(529, "withheld-overload", retry_after=0),
        calls(*reads, text="One moment.", reasoning="withheld-reasoning"),
        call("task", subagent="auditor", prompt=job),
        call("colleague__send_message", message=request),
        call("transfer", to="withheld-input"),
        call("ask", question="Which account?", options=["Savings"]),
        say("All\u2028done.", reasoning="withheld-reasoning"),
        fail(401, "withheld-key"),
    )
    [asked] = data(chat.settle(), "approval.requested")
    [pending] = chat.get("/approvals")["approvals"]
    assert pending.keys() == {"sessionId", "rootSessionId", "callId", "toolName", "expiresAt"}
    assert ok(chat.agent.get("/approvals"))["approvals"] == [pending]
    assert error_of(chat.decide(asked["callId"], "approve")) == (403, "forbidden")
    assert WITHHELD not in str(mcp_call(chat.agent, "check_session", sessionId=chat.id))
    staff = Chat(users_site.agent("bank"), chat.accepted)
    ok(staff.decide(asked["callId"], "deny", reason="withheld-reason"))
    question = chat.wait_for("question.requested")
    ok(chat.post(f"/questions/{question['callId']}", answer="Savings"))
    chat.settle()
    events = events_on_every_transport(chat.send("More?"))

    text = json.dumps(events)
    assert not re.search(f"{WITHHELD}|costUsd|usage|scripted|billing|auditor|loopback", text)
    assert [each["text"] for each in data(events, "message.received")] == [user, "More?"]
    assert [each["status"] for each in data(events, "action.result")].count("completed") == 4
    assert data(events, "approval.resolved") == [
        {"callId": asked["callId"], "toolName": "transfer", "decision": "deny"}
    ]
    assert data(events, "question.answered")[0]["answer"] == "Savings"
    assert data(events, "turn.completed") == [{"result": "All\u2028done.", "output": None}]
    failure = {"code": "internal_error", "message": "The agent could not answer. Try again."}
    assert data(events, "turn.failed") == [failure]
    assert mcp_call(chat.agent, "check_session", sessionId=chat.id)[0]["error"] == failure
    parsed = [event.type for event in map(parse_event, events) if event]
    assert parsed == [event["type"] for event in events if event["type"] != "hidden"]

    forked = events_on_every_transport(chat.fork(len(events) - 1))
    assert types(forked)[: len(types(events))] == types(events)
    assert WITHHELD not in json.dumps(forked)
    # The markers are in the log, so it is the filter that keeps them out.
    script = (
        "from sessions.models import Event\n"
        f"print(*Event.objects.filter(session_id={chat.id!r}).values_list('data'))"
    )
    assert set(re.findall(r"withheld-(\w+)", users_site.run_python(script))) >= {
        *("reasoning", "input", "output", "progress", "error", "reason", "key"),
        *("job", "finding", "request", "invoice"),
    }


def test_show_user_shows_a_tools_input_progress_and_output_but_not_its_error(
    users_site, as_user, scripts
):
    user = new_id()
    steps = [call("balance", account=account) for account in ("unknown", "joint")]
    chat = scripts.start(as_user(user, "bank"), user, *steps, say("12.00"))
    [asked] = data(chat.settle(), "approval.requested")
    [report] = mcp_call(chat.agent, "check_session", sessionId=chat.id)[0]["pending"]
    [listed] = chat.get("/approvals")["approvals"]
    assert asked["input"] == report["input"] == listed["input"] == {"account": "joint"}
    ok(Chat(users_site.agent("bank"), chat.accepted).decide(asked["callId"], "approve"))
    events = events_on_every_transport(chat)
    assert data(events, "actions.requested")[0]["actions"][0]["input"] == {"account": "unknown"}
    assert data(events, "action.progress")[0]["text"] == "Counting"
    assert [each.get("output") for each in data(events, "action.result")] == [None, {"cents": 1200}]
    assert WITHHELD not in json.dumps(events)


def test_a_subagents_session_and_input_are_withheld_though_its_approval_shows(
    as_user, scripts, logged
):
    user, job = new_id(), f"withheld-job {new_id()}"
    scripts.plan(job, call("balance", account="withheld-input"))
    client = as_user(user, "bank")
    chat = scripts.start(client, user, call("task", subagent="auditor", prompt=job))
    chat.wait_for("approval.requested")
    listed = [chat.get("/approvals")["approvals"], ok(client.get("/approvals"))["approvals"]]
    assert [each["toolName"] for [each] in listed] == ["balance", "balance"]
    report = mcp_call(client, "check_session", sessionId=chat.id)
    assert not re.search(f"{WITHHELD}|auditor", str([listed, report, chat.settle()]))
    child = logged(chat.id, "subagent.started")[0]["childSessionId"]
    for route in ("", "/events", "/stream", "/approvals"):
        assert error_of(client.get(f"/session/{child}{route}")) == (404, "not_found")
    for query in ({"parentSessionId": chat.id}, {"channel": "subagent"}, {"q": child}):
        assert ok(client.get("/sessions", params=query))["sessions"] == []
    assert ok(chat.post("/stop"))["stopped"]


def test_what_code_tells_the_agent_in_a_users_name_is_hidden_and_the_reply_is_not(
    users_site, as_user, scripts
):
    user = new_id()
    remind = call("reminders_create", message="withheld-reminder", after_seconds=3600)
    chat = scripts.start(as_user(user, "bank"), user, remind, say("Noted."), say("It is paid."))
    chat.settle()
    body = {"message": "withheld-prompt", "session_id": chat.id, "principal": f"person:{user}"}
    ok(users_site.agent("bank").post("/channels/desk/send", json=body))
    eventually(lambda: len(data(chat.events(), "turn.completed")) == 2)
    events = events_on_every_transport(chat)
    assert data(events, "turn.completed")[1]["result"] == "It is paid."
    assert WITHHELD not in json.dumps(events)


def test_the_mcp_endpoint_tells_a_user_only_the_progress_that_they_may_see(as_user, scripts):
    user = new_id()
    scripts.plan(user, call("risk", account="withheld"), call("balance", account="a"), say("Ok."))
    report, messages = mcp_call(as_user(user, "bank"), "send_message", message=user)
    told = [each["params"]["message"] for each in messages[:-1]]
    assert told == ["Calling risk", "Calling balance", "Counting"]
    assert (report["reply"], report["playgroundUrl"]) == ("Ok.", None)
