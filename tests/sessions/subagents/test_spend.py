"""`usd_per_session` holds for a whole family of sessions, and money spent stays counted."""

import json
import re
import threading

import pytest

from agentserve.testing import ScriptedModel, call, calls, fail_midway, say
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, parked, settled
from tests.sessions.subagents.agents import children

# An output token costs a thousandth of a cent.
MODEL = (
    'model = {id = "anthropic:m", price = {input = 1, output = 10}, params = {max_tokens = 30000}}'
)
LIMIT = "limits.usd_per_session = 1"
TOOLS = 'tools = ["task", "ask"]'
AGENTS = {
    "limited/agent": [MODEL, TOOLS, LIMIT],
    "limited/agent/subagents/clerk": ['description = "Files."'],
    "open/agent": [MODEL, TOOLS],
    "open/agent/subagents/clerk": ['description = "Files."'],
    "unpriced/agent": ['model = "chat:m"'],
}
DIME = {"input_tokens": 1000, "output_tokens": 9900}
REPORT = """
import json
from agentserve.console.dashboard import statistics
from sessions.models import Turn
day = statistics.SPANS["24h"]
since = day.since()
total = statistics.activity(since, day.starts(since))["open"].total
turns = dict(Turn.objects.values_list("uid", "cost_usd"))
print("REPORT", json.dumps({"dashboard": total.known_usd, "turns": turns}))
"""
AS_BEFORE_THE_SPEND_TABLE = """
from importlib import import_module
from django.apps import apps
from sessions.models import Spend, Turn
Spend.objects.all().delete()
Turn.objects.filter(state="parked").update(cost_usd=None)
import_module("sessions.migrations.0009_spend_from_logs").fill(apps, None)
"""


@pytest.fixture(scope="module")
def provider():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(provider):
    yield provider
    provider.verify()
    provider.reset()
    provider.respond = None


@pytest.fixture(scope="module")
def site(make_site, provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spend")
    for path, lines in AGENTS.items():
        (folder / path).mkdir(parents=True)
        (folder / path / "instructions.md").write_text("Help.")
        (folder / path / "agent.toml").write_text("\n".join(lines))
    (folder / "limited/agent/mcp_connections").mkdir()
    (folder / "limited/agent/mcp_connections/other.toml").write_text('agent = "unpriced"')
    site = make_site(folder, provider.env)
    yield site
    site.close()


def delegate(count):
    tasks = (call("task", subagent="clerk", prompt=f"Part {n}") for n in range(count))
    return calls(*tasks, usage={"input_tokens": 1, "output_tokens": 0})


def long_reply(request, **options):
    """Writes 22 cents' worth, or stops at the request's limit as a provider does."""
    tokens = min(22_000, request.body["max_tokens"])
    usage = {"input_tokens": len(json.dumps(request.body)) // 8, "output_tokens": tokens}
    return say("Long.", usage=usage, finish="stop" if tokens == 22_000 else "length", **options)


def cost(chat):
    return chat.get("/cost")["costUsd"]


def report(site, script):
    return json.loads(re.search("REPORT (.*)", site.run_python(script))[1])


def test_sixteen_subagents_run_side_by_side_and_cannot_pass_the_limit(site, model):
    go = threading.Event()
    model.add(delegate(16))
    model.respond = lambda request: long_reply(request, hold=go)
    chat = site.agent("limited").start("Split it")
    model.wait_for_requests(1 + 3)
    go.set()
    events = settled(chat)

    assert 0.99 < cost(chat) <= 1
    assert field(events, "subagent.completed", "status").count("completed") == 4
    assert field(events, "turn.failed", "code") == ["cost_limit"]
    codes = [field(child.events(), "turn.failed", "code") for child in children(chat, 16)]
    assert codes.count(["cost_limit"]) == 12
    assert len(model.requests) == 1 + 5


def test_a_peer_with_no_price_is_not_called_for_a_session_with_a_limit(site, model):
    model.add(call("other__send_message", message="Hello"), say("It cannot."))
    events = settled(site.agent("limited").start("Ask the other"))

    [result] = data(events, "action.result")
    assert result["status"] == "failed" and "price=Price(" in result["output"]


def test_a_server_that_reports_no_usage_is_still_limited(site, model):
    model.add(say("word " * 70_000, chunks=1, usage={"input_tokens": 0, "output_tokens": 0}))
    chat = site.agent("limited").start("Write")
    settled(chat)
    [failure] = data(settled(chat.send("More")), "turn.failed")
    assert failure["code"] == "cost_limit" and "an estimate" in failure["message"]


def test_spend_outlasts_deletion_and_covers_turns_that_did_not_complete(site, model):
    agent, never = site.agent("open"), threading.Event()
    model.add(delegate(1), say("Filed.", usage=DIME), say("Done.", usage=DIME))
    done = agent.start("Delegate")
    last = len(settled(done)) - 1
    model.add(say("Again.", usage=DIME))
    fork = done.fork(last, message="Once more")
    settled(fork)

    model.add(calls(call("ask", question="Which?"), usage=DIME))
    waiting = agent.start("Ask me")
    parked(waiting, "question")

    model.add(say("x" * 3000 + "y", chunks=["x" * 3000, "y"], hold=never))
    stopped = agent.start("Write at length")
    stopped.wait_for("message.appended")
    ok(stopped.post("/stop"))
    estimate = eventually(lambda: cost(stopped))
    never.set()

    model.add(fail_midway("x" * 3000, code="invalid_request_error"))
    broken = agent.start("Write at length")
    assert field(settled(broken), "turn.failed", "code") == ["model_error"]

    assert 0.01 < estimate < 0.012 and cost(broken) == pytest.approx(estimate)
    assert (cost(fork), cost(waiting)) == pytest.approx((0.1, 0.1))
    ok(waiting.post("/stop"))
    for chat, usd in ((waiting, 0.1), (broken, estimate)):
        page = site.agent("").get(f"{site.url}/open/playground", params={"sessionId": chat.id})
        assert f"${usd:.4f}" in re.search('class="turn-usage".*', page.text)[0]
    model.add(calls(call("ask", question="Which?"), usage=DIME))
    waiting = agent.start("Ask me again")
    parked(waiting, "question")

    ok(agent.delete(children(done)[0].path))
    doomed = done.fork(last)
    model.add(say("Bye.", usage=DIME))
    doomed.send("Last words").wait_for("turn.completed", 2)
    ok(agent.delete(doomed.path))
    now = report(site, REPORT)
    assert now["dashboard"] == pytest.approx(0.6 + 2 * estimate, abs=1e-5)
    for chat in (stopped, broken, waiting):
        [turn] = chat.get("/cost")["turns"]
        assert now["turns"][turn["turnId"]] == pytest.approx(turn["costUsd"])

    migrated = report(site, AS_BEFORE_THE_SPEND_TABLE + REPORT)
    assert migrated["dashboard"] == pytest.approx(0.5, abs=1e-5)
    assert migrated["turns"][turn["turnId"]] == pytest.approx(0.1)


def test_a_crash_frees_what_was_reserved_and_keeps_the_prompts_counted(site, model):
    never = threading.Event()
    model.add(delegate(4))
    model.respond = lambda request: long_reply(request, hold=never)
    chat = site.agent("limited").start("Split it")
    model.wait_for_requests(1 + 3)
    site.kill()
    model.respond = lambda request: say("Done.", usage=DIME)
    never.set()
    site.start()

    assert field(settled(chat), "subagent.completed", "status") == ["completed"] * 4
    assert 0.5001 < cost(chat) < 0.51
