import shutil

import pytest

from agentserve.loader import LoadError, load
from agentserve.testing import call, calls, say
from tests.channels_app.mcp.client import use
from tests.servers import AGENTS, Chat, data, error_of, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses

# Each agent's peers. All of them run one turn at a time.
PEERS = {
    "front": ["shop", "absent"],
    "shop": ["front", "b"],
    "b": ["c"],
    "c": ["d"],
    "d": [],
}


def write_agent(folder, peers):
    agent = shutil.copytree(AGENTS / "shop/agent", folder / "agent")
    (agent / "agent.py").unlink()
    settings = f'description = "All about {folder.name}."\nmax_running_turns = 1\n'
    (agent / "agent.toml").write_text(settings + 'tools = ["read", "edit", "ask"]')
    (agent / "sandbox/workspace").mkdir(parents=True)
    (agent / "sandbox/workspace/name.txt").write_text(folder.name)
    (agent / "mcp_connections").mkdir()
    for name, text in peers.items():
        (agent / f"mcp_connections/{name}.toml").write_text(text)
    return folder


@pytest.fixture(scope="module")
def site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers")
    for slug, peers in PEERS.items():
        write_agent(folder / slug, {peer: f'agent = "{peer}"' for peer in peers})
    with (folder / "front/agent/agent.toml").open("a") as settings:
        settings.write("\nlimits.usd_per_session = 1")
    site = make_site(folder, {"AGENTSERVE_MODEL": "openai:gpt-4o"})
    yield site
    site.close()


@pytest.fixture
def front(site):
    return site.agent("front")


def ask(peer, message="Help"):
    return call(f"{peer}__send_message", message=message)


def peer_of(site, chat):
    started = chat.wait_for("subagent.started")
    assert started["peer"] is True
    accepted = {"sessionId": started["childSessionId"], "continuationToken": None}
    return Chat(site.agent(started["name"]), accepted)


def test_a_peer_answers_from_its_own_session_and_workspace(site, front, model):
    model.add(ask("shop", "Who are you?"), call("read", path="name.txt"), say("Shop."), say("Ok."))
    chat = front.start("Ask the shop")
    events, peer = settled(chat), peer_of(site, chat)

    assert (field(events, "action.result", "output"), replies(events)) == (["Shop."], ["Ok."])
    assert "All about shop." in str(model.requests[0].body["tools"])
    assert [message["text"] for message in model.requests[1].messages] == ["Who are you?"]
    assert model.requests[2].messages[-1]["text"].endswith("shop")
    assert (peer.get()["channel"], peer.get()["parentSessionId"]) == ("peer", chat.id)
    assert chat.get("/cost")["usage"]["inputTokens"] == 40
    page = front.get(f"{site.url}/front/playground", params={"sessionId": peer.id})
    assert page.headers["Location"] == f"/shop/playground?sessionId={peer.id}"

    assert len(list(site.state_root.glob(f"workspaces/*/{chat.id}"))) == 2
    ok(front.delete(chat.path))
    assert error_of(peer.agent.get(peer.path)) == (404, "not_found")
    assert list(site.state_root.glob(f"workspaces/*/{chat.id}")) == []


def test_info_and_the_playground_say_which_peers_are_there(site, front):
    info = ok(front.get("/info"))
    states = {each["name"]: each["state"] for each in info["connections"]}
    assert states == {"absent": "failed", "shop": "connected"}
    assert any("All about shop." in tool["description"] for tool in info["tools"])
    assert "Calls to the peer absent will fail" in front.get(f"{site.url}/front/playground").text


def test_a_peer_inherits_dry_run_and_as_of(site, front, model):
    model.add(ask("shop"), refund("peer-dry"), say("Refunded."), say("Ok."))
    chat = front.start("Try it", dryRun=True, asOf="2026-01-31T09:00:00Z")
    settled(chat)
    events = peer_of(site, chat).events()

    assert events[0]["data"]["asOf"] == "2026-01-31T09:00:00Z"
    assert (field(events, "action.result", "stubbed"), site.ledger("peer-dry")) == ([True], [])


def test_a_peer_is_held_to_its_callers_budget(site, front, model):
    model.add(ask("shop"), calls(call("read", path="name.txt"), usage={"input_tokens": 10**7}))
    chat = front.start("Spend")

    assert field(settled(chat), "turn.failed", "code") == ["cost_limit"]
    assert field(peer_of(site, chat).events(), "turn.failed", "code") == ["cost_limit"]


def test_a_loop_a_long_chain_and_a_missing_peer_fail_only_their_call(front, model):
    model.add(calls(ask("absent"), ask("shop")), ask("front"), ask("b"), ask("c"), ask("d"))
    model.add(say("c"), say("b"), say("shop"), say("front"))
    assert replies(settled(front.start("Go round"))) == ["front"]

    told = [m["text"] for r in model.requests for m in r.messages if m["role"] == "tool"]
    assert any("no agent 'absent'" in text for text in told)
    assert any("loop: front > shop > front" in text for text in told)
    assert any("at most 3 times: front > shop > b > c > d" in text for text in told)


def test_agents_that_run_one_turn_at_a_time_can_ask_each_other_at_once(site, model, monkeypatch):
    def respond(request):
        first = request.messages[0]["text"]
        steps = [] if first == "Help" else [call("slow_read", gate="both"), ask(first)]
        return [*steps, say("Done.")][len(request.messages) // 2]

    monkeypatch.setattr(model, "respond", respond)
    chats = [site.agent("front").start("shop"), site.agent("shop").start("front")]
    eventually(lambda: len(site.ledger("both")) == 2)
    site.open_gate("both")

    assert [statuses(settled(chat)) for chat in chats] == [["completed", "completed"]] * 2


def test_a_peers_approval_outlives_a_crash_and_needs_the_right_for_that_agent(site, front, model):
    model.add(ask("shop"), refund("peer-gated"), say("Refunded."), say("Ok."))
    token = site.create_token("front-only", "approve", agent="front")
    chat = front.start("Refund it")
    [call_id] = parked(chat)
    site.kill()
    site.start()

    [seen_above], [seen_below] = (
        ok(agent.get(path))["approvals"]
        for agent, path in ((front, f"{chat.path}/approvals"), (site.agent("shop"), "/approvals"))
    )
    assert (seen_above["callId"], seen_above["rootSessionId"]) == (call_id, chat.id)
    assert seen_below["rootSessionId"] == peer_of(site, chat).id
    narrow = Chat(site.agent("front", token), chat.accepted)
    assert error_of(narrow.decide(call_id, "approve")) == (403, "forbidden")
    ok(chat.decide(call_id, "approve"))
    events = settled(chat)
    assert (replies(events), len(data(events, "subagent.started"))) == (["Ok."], 1)
    assert len(site.ledger("peer-gated")) == 1


def test_an_mcp_caller_is_told_what_a_peer_waits_for_and_its_stop_reaches_it(site, front, model):
    model.add(ask("shop"), refund("peer-stopped"))
    report = use(front, "send_message", message="Refund it")
    assert (report["status"], report["pending"][0]["toolName"]) == ("needs_approval", "refund")

    use(front, "stop_session", sessionId=report["sessionId"])
    assert peer_of(site, Chat(front, report)).get()["status"] == "failed"
    assert ok(site.agent("shop").get("/approvals"))["approvals"] == []


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('agent = "lone"', "its own peer"),
        ('agent = "other"\ntimeout = 5', "timeout does not apply"),
        ('agent = "other"\nneeds_approval = "writes"', "True or False"),
    ],
)
def test_what_a_peer_cannot_honour_fails_validation(tmp_path, text, why):
    with pytest.raises(LoadError, match=why):
        load(write_agent(tmp_path / "lone", {"peer": text}))
