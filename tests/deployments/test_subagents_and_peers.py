"""Subagents and peers of deployed agents."""

from agentserve.testing import call, say
from tests.deployments.operator import live, tool
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, parked, replies, settled

DONE = say("Done.")


def edition(number):
    clerk = tool("edition", number, options="needs_approval=True") | {
        "agent/instructions.md": f"Clerk {number}.",
        "agent/agent.toml": 'description = "Files."',
    }
    return {name.replace("agent/", "agent/subagents/clerk/"): text for name, text in clerk.items()}


def test_a_redeploy_leaves_a_turns_subagents_on_its_generation(operator, model):
    job = call("task", subagent="clerk", prompt="File it.")
    model.add(job, call("edition"), DONE, job, DONE, DONE, job, DONE, DONE)
    live(operator.upload("office", edition(1)))
    chat = operator.agent("office").start("Go")
    [call_id] = parked(chat)
    live(operator.upload("office", edition(2)))
    operator.approve(chat, call_id)
    settled(chat)
    events = settled(chat.send("Again"))

    clerks = [each for each in model.requests if each.instructions.startswith("Clerk")]
    assert [each.instructions for each in clerks] == ["Clerk 1."] * 3 + ["Clerk 2."]
    assert clerks[1].messages[-1]["text"] == "1"
    first = field(events, "subagent.started", "childSessionId")[0]
    log = ok(chat.agent.get(f"/session/{first}/events?format=json"))["events"]
    assert field(log, "turn.started", "generation") == ["1"] and not data(log, "turn.progress")


def test_a_peer_that_is_stopped_or_deleted_costs_only_its_calls(operator, model):
    live(operator.upload("porter", {"agent/mcp_connections/vault.toml": 'agent = "vault"'}))
    live(operator.upload("vault", tool("unlock", "'open'", options="needs_approval=True")))
    porter, ask = operator.agent("porter"), call("vault__send_message", message="Unlock.")
    model.add(ask, call("unlock"), ask, DONE, call("unlock"), DONE)
    chat = porter.start("Go")
    [call_id] = parked(chat)

    ok(operator.api.post("/deployments/vault/stop"))
    assert "vault is stopped" in ok(porter.get("/info"))["connections"][0]["error"]
    [refused] = field(settled(porter.start("Meanwhile")), "action.result", "output")
    assert "vault is stopped" in refused
    operator.approve(chat, call_id)
    ok(operator.api.post("/deployments/vault/start"))
    assert len(parked(chat)) == 2

    ok(operator.api.delete("/deployments/vault"))
    events = settled(chat)
    [output] = field(events, "action.result", "output")
    assert output.startswith("The agent failed. The agent was deleted.")
    assert replies(events) == ["Done."] and chat.get("/approvals")["approvals"] == []


def test_a_request_that_did_not_wait_is_cancelled_with_its_agent(operator, model):
    files = tool("pay", "'paid'") | {"agent/agent.toml": "approvals.pay.wait = false"}
    live(operator.upload("bursar", files))
    model.add(call("pay"), DONE)
    chat = operator.agent("bursar").start("Go")
    [call_id] = field(settled(chat), "approval.requested", "callId")

    ok(operator.api.delete("/deployments/bursar"))
    live(operator.upload("bursar", files))

    asked = f"Approval.objects.filter(call_id={call_id!r}).exclude(decision='cancel')"
    script = f"from sessions.models import Approval\nprint({asked}.count())"
    assert operator.site.run_python(script) == "0"
    assert ok(operator.agent("bursar").get("/approvals"))["approvals"] == []
    eventually(lambda: not list(operator.site.state_root.glob(f"held-files/{chat.id}/*/*")))
