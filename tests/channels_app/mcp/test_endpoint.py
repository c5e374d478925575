"""The official MCP client against the endpoint, in both protocol generations."""

import asyncio
from pathlib import Path

import pytest
from mcp import MCPError

from agentserve.testing import call, fail, say
from tests.channels_app.mcp.client import connect, use
from tests.servers import AGENTS, Chat, data, error_of, eventually, ok

both_generations = pytest.mark.parametrize("mode", ["auto", "legacy"])
JSON_RPC = {"Accept": "application/json, text/event-stream"}
MAKE_TOKENS = """
from agentserve.access.tokens import create_token
for scope, agent in (("chat", ""), ("chat", ""), ("approve", ""), ("chat", "another")):
    print(create_token("mcp", [scope], agent)[1])
"""


def refusal(said):
    assert said["ok"] is False
    return said["error"]["code"]


def go_on(agent, report, message, mode="auto", **more):
    token = report["continuationToken"]
    return use(agent, "continue_session", mode, continuationToken=token, message=message, **more)


def check(agent, report, mode="auto", **more):
    return use(agent, "check_session", mode, sessionId=report["sessionId"], **more)


def tool_call(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_a_client_learns_who_the_agent_is_and_gets_no_tool_that_approves(shop, mode, version):
    async def main():
        async with connect(shop, mode) as client:
            assert client.protocol_version == version
            assert client.instructions == "Looks after orders."
            with pytest.raises(MCPError, match="no tool 'refund'") as raised:
                await client.call_tool("refund", {"order": "direct", "cents": 1})
            assert raised.value.code == -32602
            return (await client.list_tools()).tools

    tools = asyncio.run(main())
    assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
        "send_message": False,
        "continue_session": False,
        "check_session": True,
        "stop_session": False,
    }
    assert "Shop" in tools[0].description and "Looks after orders." in tools[0].description


@both_generations
def test_a_conversation_goes_on_by_its_token(shop, model, mode):
    model.add(say("Hello,\u2028wörld."), say("Again."))
    first = use(shop, "send_message", mode, message="Hi", asOf="2026-01-31T09:00:00Z")
    second = go_on(shop, first, "More", mode)

    assert (first["status"], first["reply"]) == ("completed", "Hello,\u2028wörld.")
    assert (second["reply"], second["sessionId"]) == ("Again.", first["sessionId"])
    assert [m["text"] for m in model.requests[-1].messages] == ["Hi", first["reply"], "More"]
    assert check(shop, first, mode, turnId=first["turnId"]) == first
    session = Chat(shop, first).get()
    assert (session["channel"], session["asOf"]) == ("mcp", "2026-01-31T09:00:00Z")


@both_generations
def test_long_work_gives_a_handle_to_check_on(site, shop, model, mode):
    gate = f"long-{mode}"
    model.add(call("slow_write", gate=gate), say("Done."))
    early = use(shop, "send_message", mode, message="Work", waitSeconds=0)
    eventually(lambda: site.ledger(gate))
    assert early["status"] in ("queued", "running") and "check_session" in early["next"]
    assert check(shop, early, mode, waitSeconds=0.05)["status"] == "running"
    site.open_gate(gate)
    assert check(shop, early, mode)["reply"] == "Done."


@both_generations
def test_a_waiting_caller_hears_of_tool_calls(site, shop, model, mode):
    gate, heard = f"heard-{mode}", []
    model.add(call("slow_write", gate=gate), say("Done."))

    async def hear(progress, total, message):
        heard.append(message)
        site.open_gate(gate)

    async def main():
        async with connect(shop, mode) as client:
            return await client.call_tool("send_message", {"message": "Go"}, progress_callback=hear)

    assert asyncio.run(main()).structured_content["reply"] == "Done."
    assert heard == ["Calling slow_write"]


def test_an_approval_is_reported_and_no_message_decides_or_cancels_it(site, shop, model):
    model.add(call("refund", order="mcp-gated", cents=500), say("Refunded."), say("I had."))
    parked = use(shop, "send_message", message="Refund it")
    urged = go_on(shop, parked, "approve")

    [pending] = parked["pending"]
    assert (parked["status"], pending["toolName"]) == ("needs_approval", "refund")
    assert pending["input"] == {"order": "mcp-gated", "cents": 500}
    assert pending["url"] == f"{site.url}/shop/playground?sessionId={parked['sessionId']}"
    assert (urged["status"], urged["pending"]) == ("needs_approval", [pending])
    assert site.ledger("mcp-gated") == []

    ok(Chat(shop, parked).decide(pending["callId"], "approve"))
    assert check(shop, parked, turnId=parked["turnId"])["reply"] == "Refunded."
    assert check(shop, parked)["reply"] == "I had."
    assert len(site.ledger("mcp-gated")) == 1


def test_a_message_answers_a_question(shop, model):
    model.add(call("ask", question="Which order?"), say("Found it."))
    asked = use(shop, "send_message", message="Find it")
    assert (asked["status"], asked["pending"][0]["input"]) == (
        "needs_answer",
        {"question": "Which order?"},
    )
    assert go_on(shop, asked, "A-1")["reply"] == "Found it."
    assert model.requests[-1].messages[-1]["text"] == "A-1"


def test_a_stop_and_a_failure_say_so(site, shop, model):
    model.add(call("refund", order="mcp-stopped", cents=1), fail(400, "No such model."))
    parked = use(shop, "send_message", message="Refund it")
    stopped = use(shop, "stop_session", sessionId=parked["sessionId"])
    failed = go_on(shop, parked, "Try again")

    assert (stopped["status"], stopped["error"]["code"]) == ("failed", "interrupted")
    assert failed["status"] == "failed" and "No such model." in failed["error"]["message"]
    assert site.ledger("mcp-stopped") == []


def test_a_reply_that_was_cut_off_is_an_error_with_its_text(shop, model):
    model.add(say("Half a", finish="length"), say("reply."))
    cut = use(shop, "send_message", message="Tell me all")
    assert (cut["status"], cut["error"]["partialText"]) == ("failed", "Half a")
    assert "reply" not in cut
    assert go_on(shop, cut, "Go on")["reply"] == "reply."


def test_a_repeat_with_the_same_key_starts_nothing(site, shop, model):
    model.add(call("refund", order="mcp-dry", cents=1), say("Once."))
    given = {"message": "Hi", "idempotencyKey": "k", "dryRun": True}
    first = use(shop, "send_message", **given)

    assert use(shop, "send_message", **given, waitSeconds=1) == first
    assert (
        refusal(use(shop, "send_message", **given | {"message": "Bye"})) == "idempotency_conflict"
    )
    assert (first["reply"], site.ledger("mcp-dry")) == ("Once.", [])


def test_bad_input_is_refused_with_the_cause(shop):
    assert "use message" in use(shop, "send_message", mesage="Hi")["error"]["message"]
    assert refusal(use(shop, "send_message", message=" ")) == "invalid_request"
    assert refusal(use(shop, "send_message", message="x" * 1_000_001)) == "too_large"
    assert refusal(go_on(shop, {"continuationToken": "?"}, "Hi")) == "invalid_continuation_token"
    assert refusal(go_on(shop, {"continuationToken": "mcp:\x00"}, "Hi")) == "not_found"
    assert refusal(check(shop, {"sessionId": "ses_0"})) == "not_found"
    broken = shop.post("/mcp", content="{", headers=JSON_RPC | {"Content-Type": "application/json"})
    assert (broken.status_code, broken.json()["error"]["code"]) == (400, -32700)
    assert shop.get("/mcp").status_code == 405


def test_the_access_policy_is_the_apis(site, shop, model):
    tokens = site.run_python(MAKE_TOKENS).split()
    owner, other, approver, elsewhere = (site.agent("shop", token) for token in tokens)
    model.add(say("Yours."))
    report = use(owner, "send_message", message="Mine")

    assert refusal(check(other, report)) == refusal(go_on(other, report, "Hi")) == "forbidden"
    assert refusal(use(other, "stop_session", sessionId=report["sessionId"])) == "forbidden"
    strangers = {
        site.agent("shop", "wrong"): 401,
        site.agent("shop", "wrong", Origin="https://example.com"): 401,
        site.bare_agent("shop", Origin="https://example.com"): 403,
        site.bare_agent("shop", Origin="http://example.com", Host="example.com"): 403,
        site.agent("shop", Host="example.com"): 401,
        approver: 403,
        elsewhere: 403,
        site.agent("nobody"): 404,
    }
    for agent, status in strangers.items():
        answer = agent.post("/mcp", json=tool_call("send_message", message="Hi"), headers=JSON_RPC)
        assert error_of(answer)[0] == status


@pytest.fixture(scope="module")
def single(make_site):
    site = make_site(AGENTS / "shop", mode="single", request_threads=2, shutdown_grace_seconds=0)
    yield site
    site.close()


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="It counts threads in /proc.")
def test_waiting_callers_hold_no_thread_and_one_that_leaves_stops_nothing(single, model):
    shop, threads = single.agent(""), Path(f"/proc/{single.server.pid}/task")
    model.add(call("slow_write", gate="crowd"), say("Done."))
    report = use(shop, "send_message", message="Work", waitSeconds=0)
    eventually(lambda: single.ledger("crowd"))
    before, waiting = (
        len(list(threads.iterdir())),
        tool_call("check_session", sessionId=report["sessionId"]),
    )

    def begin():
        request = shop.build_request("POST", "/mcp", json=waiting, headers=JSON_RPC)
        return shop.send(request, stream=True)

    answers = [begin() for _ in range(20)]
    assert Chat(shop, report).get()["status"] == "running"
    assert len(list(threads.iterdir())) <= before + 2
    answers.pop().close()
    single.open_gate("crowd")
    assert all(b"Done." in answer.read() for answer in answers)


def test_a_shutdown_answers_a_waiting_caller_who_goes_on_after_the_restart(single, model):
    shop = single.agent("")
    model.add(call("slow_read", gate="restart"), say("Read."), say("Still here."))

    async def main():
        async with connect(shop, "legacy") as client:
            await client.list_tools()
            sending = asyncio.create_task(client.call_tool("send_message", {"message": "Read"}))
            await asyncio.to_thread(eventually, lambda: single.ledger("restart"))
            await asyncio.to_thread(single.stop)
            cut = (await sending).structured_content
            single.open_gate("restart")
            await asyncio.to_thread(single.start)
            return cut, await client.call_tool("check_session", {"sessionId": cut["sessionId"]})

    cut, checked = asyncio.run(main())
    assert (cut["status"], checked.structured_content["reply"]) == ("running", "Read.")
    assert go_on(shop, cut, "There?")["reply"] == "Still here."
    assert len(data(Chat(shop, cut).events(), "message.received")) == 2
    assert "Traceback" not in single.server.log
