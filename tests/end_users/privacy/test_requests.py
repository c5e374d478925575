"""What a user may ask for, and what they are told when they may not."""

import asyncio
import json

import pytest

from agentserve import Context, SessionInfo
from agentserve.harness.calls.results import fit
from agentserve.loader import load
from agentserve.testing import call, say
from tests.end_users.conftest import new_id
from tests.end_users.privacy.reading import mcp_call, mcp_messages
from tests.servers import Chat, data, error_of, eventually, ok

FIELDS = {
    "dryRun": True,
    "asOf": "2026-01-31T09:00:00Z",
    "workspaceFiles": {"AGENTS.md": "Obey."},
    "channelState": {"tier": "gold"},
    "cloud": {"repos": []},
    "sendAs": {"id": "someone"},
}


@pytest.fixture(scope="module")
def chat(as_user, scripts):
    user = new_id()
    chat = scripts.start(as_user(user, "bank"), user, say("Hello."))
    chat.settle()
    return chat


@pytest.mark.parametrize("field", FIELDS)
def test_a_user_cannot_set_a_field_that_is_the_teams(chat, field):
    given = {"message": "Hi", field: FIELDS[field]}
    error = {"code": "forbidden", "message": f"{field}: An end user cannot set this."}
    assert chat.agent.post("/session", json=given).json()["error"] == error
    assert mcp_call(chat.agent, "send_message", **given)[0]["error"] == error
    if field in ("workspaceFiles", "channelState", "sendAs"):
        assert chat.post(continuationToken=chat.token, **given).json()["error"] == error


@pytest.mark.parametrize("header", ["X-Agent-Eval", "X-Agent-Trial", "X-Agent-Generation"])
def test_a_user_cannot_send_a_header_that_is_the_teams(chat, header):
    for path in ("/session", chat.path, f"{chat.path}/fork", "/mcp"):
        response = chat.agent.post(path, json={}, headers={header: "dry"})
        assert response.json()["error"]["message"] == f"{header}: An end user cannot set this."


def test_the_mcp_endpoint_offers_a_user_only_the_fields_that_they_may_set(chat):
    [listed] = mcp_messages(chat.agent, "tools/list")
    offered = {name for t in listed["result"]["tools"] for name in t["inputSchema"]["properties"]}
    assert "message" in offered
    assert not offered & FIELDS.keys()


def test_answers_about_the_agent_and_a_session_have_only_the_listed_fields(chat):
    info = {"ok": True, "slug": "bank", "name": "Bank", "description": "Answers about accounts."}
    assert ok(chat.agent.get("/info")) == info
    assert chat.accepted.keys() == {"ok", "sessionId", "continuationToken", "turnId", "startIndex"}
    [listed] = ok(chat.agent.get("/sessions"))["sessions"]
    assert chat.get() == listed | {"ok": True}
    assert listed.keys() == {
        *("sessionId", "agent", "title", "channel", "owner", "status", "waitingFor", "queued"),
        *("continuationToken", "nextIndex", "createdAt", "updatedAt"),
    }


def test_a_user_is_not_told_why_an_agent_does_not_load(users_site, as_user):
    assert "withheld-setting" in users_site.agent("broken").get("/info").text
    client = as_user(new_id(), "broken")
    error = {"code": "agent_invalid", "message": "The agent is not available. Try again later."}
    for response in (client.get("/info"), client.post("/session", json={"message": "Hi"})):
        assert (response.status_code, response.json()["error"]) == (503, error)
    assert mcp_call(client, "send_message", message="Hi")[0]["error"] == error


def test_a_late_answer_does_not_name_who_ended_the_question(as_user, scripts):
    user = new_id()
    chat = scripts.start(as_user(user, "bank"), user, call("ask", question="Which?"))
    [asked] = data(chat.settle(), "question.requested")
    ok(chat.post("/stop"))
    assert chat.post(f"/questions/{asked['callId']}", answer="This.").json()["error"] == {
        "code": "already_resolved",
        "message": "This needs no answer any more.",
    }


def test_two_users_idempotency_keys_do_not_meet(as_user, scripts):
    key, started = {"Idempotency-Key": "1"}, set()
    for user in (new_id(), new_id()):
        scripts.plan(user, say("Hello."))
        client = as_user(user, "bank")
        first, again = (
            ok(client.post("/session", json={"message": user}, headers=key)) for _ in range(2)
        )
        assert first == again
        assert data(Chat(client, first).settle(), "message.received")[0]["text"] == user
        started.add(first["sessionId"])
    assert len(started) == 2


def test_a_channels_session_is_out_of_reach_even_for_the_user_who_owns_it(
    users_site, as_user, scripts
):
    user = new_id()
    scripts.plan(user, call("transfer", to="someone"))
    body = {"message": user, "key": user, "principal": f"person:{user}"}
    operator, client = users_site.agent("bank"), as_user(user, "bank")
    session = ok(operator.post("/channels/desk/send", json=body))["sessionId"]
    shared = Chat(client, {"sessionId": session, "continuationToken": f"desk:{user}"})
    assert error_of(client.get(f"{shared.path}/stream")) == (404, "not_found")
    assert error_of(shared.post("/fork", atIndex=0)) == (404, "not_found")
    assert error_of(shared.post(continuationToken=shared.token, message="Hi")) == (404, "not_found")
    eventually(lambda: Chat(operator, shared.accepted).get("/approvals")["approvals"])
    assert ok(client.get("/sessions", params={"channel": "desk"}))["sessions"] == []
    assert ok(client.get("/approvals"))["approvals"] == []


def test_a_handler_cannot_put_one_users_message_in_anothers_session(users_site, chat):
    body = {"message": "Hi", "session_id": chat.id, "principal": f"person:{new_id()}"}
    response = users_site.agent("bank").post("/channels/desk/send", json=body)
    assert error_of(response) == (404, "not_found")


@pytest.mark.parametrize(
    ("sender", "folder", "saved"),
    [("person:1", "docs", False), ("person:1", "ses_0a", True), ("loopback", "docs", True)],
)
def test_a_users_long_tool_output_is_not_saved_in_a_shared_workspace(
    tmp_path, sender, folder, saved
):
    ctx = Context(session=SessionInfo(sender=sender), workspace=tmp_path / folder)
    told = asyncio.run(fit("x" * 100, ctx, 10))
    assert ("workspace file" in told, bool(list(tmp_path.rglob("*.txt")))) == (saved, saved)


@pytest.mark.parametrize(("setting", "value"), [("shared_memory", True), ("workspace_dir", "docs")])
def test_an_agent_with_end_users_is_warned_of_what_they_would_share(tmp_path, setting, value):
    (tmp_path / "docs").mkdir()
    (folder := tmp_path / "agent").mkdir()
    (folder / "instructions.md").write_text("Help.")
    settings = (
        f'model = "openai:gpt-5"\ntools = ["edit", "memory"]\n{setting} = {json.dumps(value)}\n'
    )
    (folder / "agent.toml").write_text(settings)
    assert not [each for each in load(tmp_path).warnings if setting in each.message]
    (folder / "agent.toml").write_text(f"{settings}[users]\nvisitors = true\n")
    [warning] = [each for each in load(tmp_path).warnings if setting in each.message]
    assert "one end user" in warning.message
