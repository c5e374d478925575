"""What a real server sends to OTLP receivers, and shows at /metrics."""

import json
import threading

import httpx
import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from prometheus_client.parser import text_string_to_metric_families

from agentserve.telemetry.content import MAX_TEXT_CHARS
from agentserve.testing import call, calls, fail, say
from tests.servers import data, error_of, eventually, ok
from tests.sessions.scripted_agents import parked, refund, replies, settled
from tests.sessions.subagents.agents import task
from tests.telemetry.agents import API_KEY, MODULES, SECRETS

CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.isupper()}
# The conventions have renamed `cache_creation`, and their Python package has yet to follow.
CONVENTIONS.add("gen_ai.usage.cache_write.input_tokens")
CHAT = "chat scripted"


def traceparent(trace, flags="01"):
    return f"00-{trace * 32}-{'b' * 16}-{flags}"


def test_a_turn_with_a_tool_and_a_subagent_is_one_connected_trace(agent, scripts, collector):
    job = task(scripts, "classified job", call("stock"), say("classified filing"))
    steps = call("lookup", order="classified order"), job, say("classified reply")
    chat = scripts.start(agent("shop"), "classified question", *steps)
    events = settled(chat)

    trace = collector.trace(chat.id, spans=11)
    assert trace.outline() == [
        "invoke_agent shop",
        f"  {CHAT}",
        "  execute_tool lookup",
        f"  {CHAT}",
        "  execute_tool task",
        "    invoke_agent shop/clerk",
        f"      {CHAT}",
        "      execute_tool stock",
        "        count shelves",
        f"      {CHAT}",
        f"  {CHAT}",
    ]
    by_id = {span.id: span for span in trace}
    for span in trace:
        parent = by_id.get(span.parent, span)
        assert parent.start <= span.start <= span.end <= parent.end and not span.failed
        assert {name for name in span.attributes if name.startswith("gen_ai.")} <= CONVENTIONS
    turn, reply = trace.one("invoke_agent shop"), trace.named(CHAT)[-1]
    assert turn["agentserve.turn.id"] == events[-1]["turnId"]
    assert turn["gen_ai.usage.input_tokens"] == 30
    assert turn["agentserve.variant.tone"] == events[0]["data"]["abs"]["tone"]
    assert turn.resource["service.name"] == "back-office"
    assert turn.resource["deployment.environment.name"] == "test"
    assert reply.raw.kind == reply.raw.SPAN_KIND_CLIENT
    assert (reply["gen_ai.provider.name"], reply["gen_ai.request.model"]) == ("openai", "scripted")
    assert (reply["gen_ai.usage.input_tokens"], reply["gen_ai.usage.output_tokens"]) == (10, 5)
    assert reply["gen_ai.response.finish_reasons"] == ["stop"]
    call_id = data(events, "action.result")[0]["callId"]
    assert trace.one("execute_tool lookup")["gen_ai.tool.call.id"] == call_id
    assert {headers["Authorization"] for headers in collector.headers} == {f"Bearer {API_KEY}"}
    assert not [body for body in collector.bodies if b"classified" in body or b"You lead" in body]


def test_failures_are_errors_that_quote_nothing(agent, scripts, collector):
    steps = calls(call("lookup", order="missing"), call("madeup")), fail(400, "private reason")
    chat = scripts.start(agent("shop"), "failing", *steps)

    trace = collector.trace(chat.id, spans=5)
    assert {span.name: span["error.type"] for span in trace if span.failed} == {
        "invoke_agent shop": "model_error",
        "execute_tool lookup": "failed",
        "execute_tool (unknown)": "failed",
        CHAT: "model_error",
    }
    sent = b"".join(collector.bodies)
    assert not [words for words in (b"private reason", b"no such", b"madeup") if words in sent]


def test_a_stop_ends_the_model_call_and_is_no_error(agent, scripts, collector):
    hold = threading.Event()
    chat = scripts.start(agent("shop"), "stopped", say("Half a reply", hold=hold))
    chat.wait_for("message.appended")
    ok(chat.post("/stop"))
    hold.set()

    trace = collector.trace(chat.id, spans=2)
    assert trace.outline() == ["invoke_agent shop", f"  {CHAT}"]
    assert [(s["agentserve.status"], s.failed) for s in trace] == [("interrupted", False)] * 2


def test_a_callers_trace_is_joined_for_that_turn_alone(agent, scripts, collector):
    job = task(scripts, "joined job", call("stock"), say("Filed."))
    caller = agent("shop", traceparent=traceparent("a"))
    chat = scripts.start(caller, "joined", job, say("One."), say("Two."), say("Three."))

    trace = collector.trace(chat.id, spans=9)
    assert {span.trace for span in trace} == {"a" * 32}
    assert trace.outline("b" * 16)[0] == "invoke_agent shop"
    caller.headers["traceparent"] = traceparent("c")
    assert collector.trace(chat.send("Again").id, spans=2, turn=1)[0].trace == "c" * 32
    caller.headers["traceparent"] = "00-nonsense"
    assert len(collector.trace(chat.send("Again").id, spans=2, turn=2).outline()) == 2


def test_a_trace_that_is_not_sampled_has_no_spans_but_is_counted(agent, scripts, collector):
    declined = agent("shop", traceparent=traceparent("d", "00"))
    before = len(collector.spans)
    for name, caller in (("declined", declined), ("rare", agent("unsampled"))):
        settled(scripts.start(caller, name, call("stock"), say("Done.")))
    wanted = agent("unsampled", traceparent=traceparent("e"))
    collector.trace(scripts.start(wanted, "wanted", call("stock"), say("Done.")).id, spans=5)
    collector.trace(scripts.start(agent("shop"), "after", say("Done.")).id, spans=2)

    def counted():
        turns = collector.points("gen_ai.invoke_agent.duration")
        return [p.count for labels, p in turns if labels["gen_ai.agent.name"] == "unsampled"]

    eventually(lambda: counted() == [2])
    assert len(collector.spans) == before + 7


def test_an_agent_with_otel_py_has_its_own_collector_and_may_send_text(
    agent, scripts, collector, own_collector
):
    key = SECRETS["BANK_KEY"]
    long = "x" * (MAX_TEXT_CHARS - 10) + key
    steps = calls(call("lookup", order=key), call("bank")), say(long, chunks=1)
    chat = scripts.start(agent("open"), "Where is é?", *steps)

    trace = own_collector.trace(chat.id, spans=6)
    turn, (first, second) = trace.one("invoke_agent open"), trace.named(CHAT)
    asked = {"role": "user", "parts": [{"type": "text", "content": "Where is é?"}]}
    assert turn.resource["service.name"] == "open-shop"
    assert json.loads(turn["gen_ai.input.messages"]) == [asked]
    assert json.loads(first["gen_ai.system_instructions"])[0]["content"] == "You lead."
    [answer] = json.loads(first["gen_ai.output.messages"])
    assert answer["finish_reason"] == "tool_call"
    assert answer["parts"][0]["arguments"] == {"order": "[secret BANK_KEY]"}
    sent = json.loads(second["gen_ai.input.messages"])
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "tool"]
    assert json.loads(trace.one("execute_tool lookup")["gen_ai.tool.call.result"])["cents"] == 1200
    [answer] = json.loads(turn["gen_ai.output.messages"])
    assert answer["parts"][0]["content"].endswith("x[secret BA… [7 more characters]")
    transfer = trace.one("transfer")
    assert transfer.parent == trace.one("execute_tool bank").id
    assert transfer.failed and transfer["key"] == "[secret BANK_KEY]"
    assert not [body for body in own_collector.bodies if key[:8].encode() in body]
    credentials = {(each["X-Key"], each["Authorization"]) for each in own_collector.headers}
    assert credentials == {(SECRETS["OWN_KEY"], "")}
    assert not collector.of(chat.id)


def test_an_authors_own_provider_stays_and_gets_the_parent(agent, scripts, collector):
    chat = scripts.start(agent("provided"), "provided", call("stock"), say("Done."))
    [result] = data(settled(chat), "action.result")

    trace = collector.trace(chat.id, spans=4)
    assert result["output"] == [trace[0].trace, trace.one("execute_tool stock").id]
    assert not trace.named("count shelves")


@pytest.mark.parametrize("slug", ["shop", "quiet"])
def test_a_peer_sends_its_part_of_the_trace(agent, scripts, collector, own_collector, slug):
    scripts.plan(f"from {slug}", call("stock"), say("Three."))
    steps = call("open__send_message", message=f"from {slug}"), say("Done.")
    chat = scripts.start(agent(slug), f"peer of {slug}", *steps)
    [started] = data(settled(chat), "subagent.started")

    trace, parent = own_collector.trace(started["childSessionId"], spans=5), ""
    if slug == "shop":
        asking = collector.trace(chat.id, spans=4).one("execute_tool open__send_message")
        assert asking.trace == trace[0].trace and "gen_ai.tool.call.result" not in asking.attributes
        parent = asking.id
    else:
        assert not collector.of(chat.id)
    assert trace.outline(parent)[0] == "invoke_agent open"


def scrape(server):
    response = httpx.get(
        f"{server.url}/metrics", headers={"Authorization": "Bearer shared-token"}, trust_env=False
    )
    assert response.headers["Content-Type"].startswith("text/plain")
    samples = (
        s for family in text_string_to_metric_families(response.text) for s in family.samples
    )
    return {
        (s.name.removeprefix("agentserve_"), *sorted(set(s.labels.values()) - {"counted"})): s.value
        for s in samples
        if s.labels.get("agent") == "counted"
    }


def test_metrics_count_each_thing_once(server, agent, scripts, collector):
    made_up = calls(*(call(f"madeup{n}") for n in range(3)))
    job = task(scripts, "counted job", refund("A1"), say("Refunded."))
    chat = scripts.start(agent("counted"), "counted", made_up, job, say("Done."))
    [call_id] = parked(chat)
    waiting = scrape(server)
    assert (waiting["open_turns", "parked"], waiting["open_requests", "approval"]) == (2, 1)
    ok(chat.decide(call_id, "approve"))
    chat.fork(settled(chat)[-1]["index"])

    figures = scrape(server)
    assert figures["turns_total", "completed"] == figures["turn_duration_seconds_count",] == 2
    assert figures["turn_duration_seconds_bucket", "+Inf"] == 2
    assert figures["tokens_total", "chat:scripted", "input"] == 50
    assert figures["model_call_duration_seconds_count", "chat:scripted"] == 5
    assert figures["approvals_total", "approve", "refund"] == 1
    assert figures["open_turns", "parked"] == figures["open_requests", "approval"] == 0
    assert {key[1:]: count for key, count in figures.items() if key[0] == "tool_calls_total"} == {
        ("(unknown)", "failed"): 3,
        ("completed", "refund"): 1,
        ("completed", "task"): 1,
    }

    def sent(metric, label, field):
        points = collector.points(metric)
        ours = [(named, p) for named, p in points if named["gen_ai.agent.name"] == "counted"]
        return {named[label]: getattr(point, field) for named, point in ours}

    tokens, tools = {"input": 30, "output": 15}, {"(unknown)": 3, "task": 1}
    eventually(lambda: sent("gen_ai.client.token.usage", "gen_ai.token.type", "sum") == tokens)
    assert sent("gen_ai.execute_tool.duration", "gen_ai.tool.name", "count") == tools
    durations = sent("gen_ai.client.operation.duration", "gen_ai.request.model", "count")
    assert durations == {"scripted": 3}
    inference, by_model = "gen_ai.client.inference", "gen_ai.request.model"
    assert sent(f"{inference}.duration", by_model, "count") == durations
    assert sent(f"{inference}.operation.input_tokens", by_model, "sum") == {"scripted": 30}
    assert sent(f"{inference}.usage.output_tokens", by_model, "as_int") == {"scripted": 15}


def test_metrics_need_a_credential(server):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        response = httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False)
        assert error_of(response) == (401, "unauthenticated")


def test_a_collector_that_hangs_holds_up_no_turn_and_no_shutdown(
    server, agent, scripts, collector, stuck_collector
):
    chat = scripts.start(agent("stuck"), "stuck", say("One."), call("stock"), say("Two."))
    stuck_collector.trace(chat.id, spans=1)
    assert replies(settled(chat.send("Again"))) == ["One.", "Two."]
    collector.trace(scripts.start(agent("shop"), "beside the stuck", say("Done.")).id, spans=2)

    # The export would wait for ten minutes, and the handle kills a server after one.
    server.stop()
    assert server.server.process.returncode == 0
    server.start()


def test_a_trace_is_whole_across_an_approval_and_a_crash(server, agent, scripts, collector):
    job = task(scripts, "lasting job", refund("A2"), say("Refunded."))
    steps = job, calls(call("slow_write", gate="never"), call("stock")), say("Done.")
    chat = scripts.start(agent("shop", traceparent=traceparent("f")), "lasting", *steps)
    ok(chat.decide(parked(chat)[0], "approve"))
    eventually(lambda: server.ledger("never"))
    server.kill()
    # Only the shutdown can now send anything.
    server.env |= {"OTEL_BSP_SCHEDULE_DELAY": "600000"}
    server.start()
    settled(chat)
    server.stop()

    trace = collector.trace(chat.id, spans=13)
    assert trace.outline("b" * 16) == [
        "invoke_agent shop",
        f"  {CHAT}",
        "  execute_tool task",
        "    invoke_agent shop/clerk",
        f"      {CHAT}",
        "      approval refund",
        "      execute_tool refund",
        f"      {CHAT}",
        f"  {CHAT}",
        "  execute_tool slow_write",
        "  execute_tool stock",
        "    count shelves",
        f"  {CHAT}",
    ]
    assert trace.one("approval refund")["agentserve.approval.decision"] == "approve"
    assert trace.one("execute_tool slow_write")["error.type"] == "unknown"
    resumed = trace.one("invoke_agent shop").raw.events[-1]
    assert resumed.name == "agentserve.turn.resumed"
    assert resumed.attributes[0].value.string_value == "crash"


def test_a_server_without_telemetry_does_not_import_the_sdk(own_site, scripts, tmp_path):
    agent = tmp_path / "plain/agent"
    (agent / "tools").mkdir(parents=True)
    (agent / "instructions.md").write_text("You list.")
    (agent / "tools/modules.py").write_text(MODULES)
    site = own_site(tmp_path, scripts.model.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    plain = site.agent("plain")
    settled(scripts.start(plain, "plain", call("modules"), say("Done.")))

    packages = ok(plain.call("modules"))["result"]
    assert "agentserve" in packages
    assert not {"opentelemetry", "google"} & set(packages)
    assert " django.db\n" in site.server.log and " opentelemetry.sdk\n" not in site.server.log
