import json
import re

import psutil
import pytest

from agentserve.testing import call, calls, say
from tests.connections.agents import (
    child_of,
    result,
    standing,
    tools_of,
)
from tests.connections.legacy_mcp_server import LONG_NAME
from tests.connections.samples import KEY
from tests.servers import data, error_of, eventually, ok


@pytest.fixture
def agent(mcp_servers):
    mcp_servers.web.desk.calls.clear()
    return mcp_servers.site.agent("all")


def outcomes(events):
    return [(each["status"], each["output"]) for each in data(events, "action.result")]


def test_a_turn_uses_servers_of_both_generations_over_both_transports(agent, model):
    finds = [call(f"{name}__find", title="Emma") for name in ("books", "shelf")]
    echoes = [call(f"{name}__echo", text="hello") for name in ("web", "local")]
    model.add(calls(*finds, *echoes), call("books__lend", title="Emma"), say("Done."))
    events = agent.start("Go").settle()
    book = {"title": "Emma", "shelf": 7}
    assert sorted(outcomes(events), key=str) == [
        ("completed", output) for output in ("Lent Emma.", "hello", "hello", book, book)
    ]
    assert [each["text"] for each in data(events, "action.progress")] == [
        "Searching the shelves"
    ] * 2
    protocols = {c["name"]: c["protocol"] for c in ok(agent.get("/info"))["connections"]}
    assert protocols == dict.fromkeys(["books", "shelf"], "2026-07-28") | dict.fromkeys(
        ["web", "local"], "2025-06-18"
    )


def test_every_page_is_listed_under_names_that_providers_take(mcp_servers, agent):
    names = [name for name in tools_of(agent) if name.startswith("web__")]
    assert len(names) == len(mcp_servers.web.desk.tools)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    ran = {result(agent, name) for name in names if re.match("web__(tickets|fetch)", name)}
    assert ran == {"ran tickets.list", "ran tickets_list", f"ran {LONG_NAME}"}
    assert "/v1/tools/web__echo" in ok(agent.get("/openapi.json"))["paths"]


def test_a_gated_tool_waits_for_approval_and_a_dry_run_stubs_only_writes(mcp_servers, agent, model):
    model.add(call("web__close_ticket", text="T1"), say("Closed."))
    chat = agent.start("Close T1")
    [asked] = data(chat.settle(), "approval.requested")
    assert (asked["input"], mcp_servers.web.desk.calls) == ({"text": "T1"}, [])
    ok(chat.decide(asked["callId"], "approve"))
    chat.wait_for("turn.completed")
    model.add(calls(call("web__echo", text="read"), call("web__note")), say("Done."))
    dry = data(agent.start("Try", dryRun=True).settle(), "action.result")
    assert [each["stubbed"] for each in dry] == [False, True]
    assert mcp_servers.web.desk.calls == [
        ("close_ticket", {"text": "T1"}),
        ("echo", {"text": "read"}),
    ]


def gated(agent, name):
    tools = {key: tool for key, tool in tools_of(agent).items() if key.startswith(f"{name}__")}
    return {key.split("_")[2] for key, tool in tools.items() if tool["needsApproval"]}


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        ("plain", {"purge"}),
        ("own", {"refund", "purge"}),
        ("shown", {"refund", "purge"}),
        ("pattern", {"refund", "purge"}),
        ("hashed", {"mail", "purge"}),
        ("typo", {"refund", "purge", "note", "mail"}),
        ("never", set()),
        ("harmless", set()),
        ("doubted", {"refund", "purge", "note", "mail", "find"}),
    ],
)
def test_approval_follows_both_names_the_destructive_hint_and_fails_closed(
    mcp_servers, name, waits
):
    assert gated(mcp_servers.site.agent("rules"), name) == waits


def test_a_rule_that_fits_no_tool_is_shown_with_what_follows_from_it(mcp_servers):
    rules = mcp_servers.site.agent("rules")
    [warning] = standing(rules, "typo")["warnings"]
    assert "no tool 'refnd', so every write needs approval; did you mean 'refund'?" in warning
    page = rules.get(f"{mcp_servers.site.url}/rules/playground", params={"view": "agent"}).text
    assert "so every write needs approval" in page
    assert [standing(rules, name)["warnings"] for name in ("shown", "hashed", "few")] == [[]] * 3


def test_tools_and_effects_take_both_names_and_no_pattern_fits_the_prefix_alone(mcp_servers):
    tools = tools_of(mcp_servers.site.agent("rules"))
    effects = {name: tool["effect"] for name, tool in tools.items() if name.startswith("few__")}
    assert effects == {"few__find": "read", "few__note": "read", "few__refund": "write"}


def test_calls_wait_under_the_shown_name_and_behind_a_search(mcp_servers, model):
    asked = [call("shown__refund"), call("plain__purge")]
    asked += [call("searched__call_tool", tool="purge"), call("through__call_tool", tool="note")]
    model.add(calls(*asked))
    events = mcp_servers.site.agent("rules").start("Go").settle()
    assert (len(data(events, "approval.requested")), outcomes(events)) == (4, [])


def test_a_fault_in_one_tool_or_page_costs_nothing_else(mcp_servers):
    odd = mcp_servers.site.agent("odd")
    sound = {"either", "positive", "bare", "nulls", "hints", "text", "media", "archive", "mixed"}
    assert {name.removeprefix("odd__") for name in tools_of(odd)} == sound
    warnings = " ".join(standing(odd, "odd")["warnings"])
    assert "has no name" in warnings and "'listy' is left out" in warnings
    assert "Page 4 of its tools is missing. It answered: The index is down" in warnings
    assert tools_of(odd)["odd__hints"]["needsApproval"]
    assert result(odd, "odd__either", id=7) == "ran either"
    assert result(odd, "odd__positive", amount=0.5) == "ran positive"
    assert error_of(odd.call("odd__positive", {"amount": 0})) == (400, "invalid_request")


def test_the_filesystem_servers_results_arrive_once_and_without_base64(mcp_servers):
    odd = mcp_servers.site.agent("odd")
    assert result(odd, "odd__text") == "Dear Ada"
    assert result(odd, "odd__media") == "[Attached as file.png: image/png]"
    assert result(odd, "odd__archive") == "[Attached as file.zip: application/zip]"
    assert result(odd, "odd__mixed") == "Dear Ada\n[Content that cannot be read, not shown: video]"


def test_the_author_narrows_the_tools_and_overrules_effect_and_approval(mcp_servers, model):
    narrow = mcp_servers.site.agent("narrow")
    effects = {name: tool["effect"] for name, tool in tools_of(narrow).items()}
    assert effects == {"web__echo": "read", "web__note": "read"}
    assert error_of(narrow.call("web__close_ticket", {"text": "T"})) == (404, "unknown_tool")
    model.add(call("web__echo", text="open"), call("web__echo", text="secret"))
    events = narrow.start("Go").settle()
    assert outcomes(events) == [("completed", "open")]
    assert data(events, "approval.requested")[0]["input"] == {"text": "secret"}


def test_bad_input_failures_and_binary_content_are_put_into_words(mcp_servers, agent):
    refused = agent.call("web__echo", {"text": 5})
    assert error_of(refused) == (400, "invalid_request") and "text: 5 is not of" in refused.text
    assert mcp_servers.web.desk.calls == []
    failed = ok(agent.call("web__refuse", {"text": "No such ticket."}))
    assert (failed["status"], failed["result"]) == ("failed", "No such ticket.")
    assert result(agent, "web__picture") == "[Attached as file.png: image/png]"
    odd = {"ctx": 1, "self": 2, "input": 3, "not a name": 4}
    ok(agent.call("web__note", odd))
    assert mcp_servers.web.desk.calls[-1] == ("note", odd)


def test_secrets_reach_the_servers_and_come_back_masked(mcp_servers, agent):
    assert result(agent, "web__whoami") == "You are [secret DESK_KEY]"
    env = child_of(agent, "local")["env"]
    assert env["DESK_KEY"] == "[secret DESK_KEY]"
    assert not {"HOST_ONLY", "OPENAI_API_KEY"} & env.keys()
    eventually(lambda: "local: desk is up with [secret DESK_KEY]" in mcp_servers.site.server.log)
    assert KEY not in mcp_servers.site.server.log + agent.get("/info").text


@pytest.mark.parametrize("status", [404, 400])
def test_a_forgotten_session_is_replaced_and_the_write_runs_once(mcp_servers, agent, status):
    result(agent, "web__echo", text="first")
    mcp_servers.web.sessions.clear()
    mcp_servers.web.status_for_lost = status
    assert result(agent, "web__note", text="once") == "once"
    assert [name for name, _ in mcp_servers.web.desk.calls] == ["echo", "note"]


def test_a_write_whose_answer_is_lost_is_unknown_and_only_a_read_is_repeated(mcp_servers, agent):
    lost = ok(agent.call("web__die"))
    assert lost["status"] == "unknown" and "may or may not have taken effect" in lost["result"]
    assert result(agent, "web__die_once") == "ran die_once"
    assert [name for name, _ in mcp_servers.web.desk.calls] == ["die", "die_once", "die_once"]


def test_a_child_that_ends_is_started_again(agent):
    first = child_of(agent, "local")["pid"]
    lost = ok(agent.call("local__die"))
    assert lost["status"] == "unknown" and "Its process ended" in lost["result"]
    idle = psutil.Process(child_of(agent, "local")["pid"])
    assert idle.pid != first
    idle.kill()
    eventually(lambda: not idle.is_running())
    assert result(agent, "local__close_ticket", text="T2") == "T2"


def test_a_servers_new_tool_arrives_without_a_restart(agent):
    result(agent, "local__note")
    eventually(lambda: "local__read_note" in tools_of(agent))


def test_a_server_with_hundreds_of_tools_is_searched_and_called(mcp_servers, model):
    def via(tool, **input):
        return call("big__call_tool", tool=tool, input=input)

    big, ran = mcp_servers.site.agent("big"), mcp_servers.big.desk.calls
    search = call("big__search_tools", query="closing support tickets", limit=2)
    model.add(search, via("note"), via("ecko"), via("echo"), via("close_ticket", text="T3"))
    chat = big.start("Close T3")
    found, noted, misspelt, unfit = outcomes(events := chat.settle())
    assert model.requests[0].tools == ["big__search_tools", "big__call_tool"]
    best = found[1]["tools"][0]
    assert (best["name"], best["effect"]) == ("close_ticket", "write")
    assert best["inputSchema"]["required"] == ["text"]
    assert noted == ("completed", "ran note")
    assert "did you mean 'echo'?" in misspelt[1] and "'text' is a required" in unfit[1]
    assert ran == [("note", {})]
    model.add(say("Closed."))
    ok(chat.decide(data(events, "approval.requested")[0]["callId"], "approve"))
    chat.wait_for("turn.completed")

    model.add(calls(via("report_299"), via("note")), say("Done."))
    dry = data(big.start("Try", dryRun=True).settle(), "action.result")
    assert [each["stubbed"] for each in dry] == [False, True]
    assert [name for name, _ in ran] == ["note", "close_ticket", "report_299"]


def test_a_searched_tool_gets_a_list_that_the_model_sent_as_a_string(mcp_servers, model):
    model.add(call("big__call_tool", tool="tagged", input='{"tags": "[1]"}'), say("Done."))
    mcp_servers.site.agent("big").start("Find it").settle()
    assert mcp_servers.big.desk.calls.pop() == ("tagged", {"tags": [1]})


def test_a_host_connection_is_for_the_authors_code_alone(mcp_servers, model):
    host = mcp_servers.site.agent("host")
    assert list(tools_of(host)) == ["borrow"]
    assert result(host, "borrow") == {
        "tools": ["find", "lend"],
        "shelf": 7,
        "hours": "9 to 5",
        "lent": "Lent Emma.",
    }
    assert "did you mean 'lend'?" in ok(host.call("borrow", {"name": "lendd"}))["result"]
    model.add(call("borrow"), say("No."))
    [(status, output)] = outcomes(host.start("Try", dryRun=True).settle())
    assert status == "failed" and "lend writes, and this session is a dry run" in output


def test_a_subagent_has_connections_of_its_own(mcp_servers, model):
    find = call("books__find", title="Emma")
    model.add(call("task", subagent="clerk", prompt="Emma"), find, say("Shelf 7."), say("Done."))
    mcp_servers.site.agent("boss").start("Go").wait_for("turn.completed")
    assert [request.tools for request in model.requests[:2]] == [["task"], ["books__find"]]
    assert json.loads(model.requests[2].messages[-1]["text"])["shelf"] == 7


def test_dead_and_slow_servers_cost_only_their_own_tools_and_come_back(mcp_servers, model):
    ailing = mcp_servers.site.agent("ailing")
    eventually(lambda: standing(ailing, "sound")["state"] == "connected")
    model.add(calls(call("sound__echo", text="fine"), call("dead__echo")), say("Done."))
    missing, fine = outcomes(ailing.start("Go").settle())
    assert fine == ("completed", "fine") and "cannot be reached" in missing[1]
    assert model.requests[0].tools == ["sound__echo"]
    assert "The MCP server dead is unavailable" in model.requests[0].instructions
    page = ailing.get(f"{mcp_servers.site.url}/ailing/playground", params={"view": "agent"}).text
    for name, why in {
        "dead": "cannot be reached",
        "missing": "no-such-mcp-server: not found",
        "keyless": "HTTP 401",
        "flaky": "HTTP 503",
        "slow": "not answered in 0.3 s",
    }.items():
        said = standing(ailing, name)
        assert said["state"] == "failed" and why in said["error"] and why in page, json.dumps(said)

    mcp_servers.flaky.down = False
    mcp_servers.slow.answering.set()
    eventually(lambda: {"flaky__echo", "slow__echo"} <= tools_of(ailing).keys(), 60)
    mcp_servers.flaky.down = True
    assert ok(ailing.call("flaky__echo", {"text": "x"}))["status"] == "failed"
    assert "flaky__echo" not in tools_of(ailing)
    assert "Traceback" not in mcp_servers.site.server.log
