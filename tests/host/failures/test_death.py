"""A host that crashes or passes its memory limit fails only the call that is to blame."""

import json
import os
import signal

import pytest

from agentserve.testing import say
from tests.channels_app.schedules.office_agent import SCHEDULES, row_of
from tests.deployments.operator import INSTRUCTIONS, packed, tool
from tests.host.failures.lab import is_gone, line_of, result
from tests.servers import data, error_of, eventually, ok
from tests.sessions.scripted_agents import replies, settled


def test_a_segfault_fails_the_guilty_read_and_leaves_a_plain_write_unknown(lab):
    innocent = {
        name: lab.turn("crashing", name, f"record {name}", "wait crashed")
        for name in ("read", "save", "write")
    }
    [first] = {lab.pids(name)[0] for name in innocent}
    guilty = lab.turn("crashing", "read", "record guilty", "crash now")
    eventually(lambda: is_gone(first))
    lab.check_others_go_on()
    lab.site.open_gate("crashed")

    read, save, write = map(result, innocent.values())
    assert (read["status"], save["status"], write["status"]) == ("completed",) * 2 + ("unknown",)
    assert "check before repeating it" in write["output"]
    assert [len(lab.pids(about)) for about in ("read", "save", "write", "guilty")] == [2, 2, 1, 2]
    failed = result(guilty)
    assert failed["status"] == "failed"
    place = f"in crash (agent/lib/steps.py, line {line_of('string_at')})"
    assert f"signal 11 (Segmentation fault) {place}" in failed["output"]
    assert place in lab.page("crashing") and place in lab.logged("crashing")
    assert lab.figure("crashing", "restarts_total") == 2


def test_a_write_that_a_dead_host_never_began_runs_in_the_next(lab):
    calls = [lab.turn("crashing", "plain_write", "record held", "hang on") for _ in range(64)]
    [pid] = set(lab.pids("held", 64))
    queued = lab.turn("crashing", "plain_write", "record queued")
    queued.wait_for("action.started")
    lab.check_others_go_on()  # Though all of this agent's threads are taken.
    assert lab.site.ledger("queued") == []
    os.kill(pid, signal.SIGKILL)

    assert result(queued)["status"] == "completed"
    assert len(lab.pids("queued")) == 1
    assert {result(each)["status"] for each in calls} == {"unknown"}


def test_a_host_that_dies_as_it_imports_is_started_again_for_the_call(lab):
    pid = lab.call("importing", "read")["result"]
    lab.site.open_gate("fatal-import")
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: is_gone(pid))
    assert lab.call("importing", "write")["status"] == "completed"
    assert lab.figure("importing", "restarts_total") == 2


def test_memory_is_limited_with_that_of_the_processes_that_a_tool_started(lab):
    assert ok(lab.site.agent("small").get("/info"))["limits"]["memoryMb"] == 250
    for step in ("hoard now", "hoard_in_children now"):
        ended = result(lab.turn("small", "write", step, "wait never"))
        assert ended["status"] == "unknown"
        assert "passed its memory limit of 250 MB" in ended["output"]
    abouts = [entry["about"].split() for entry in lab.site.ledger()]
    children = [int(about[1]) for about in abouts if about[0] == "child"]
    assert len(children) == 2
    eventually(lambda: all(map(is_gone, children)))
    assert lab.call("small", "read")["status"] == "completed"


def test_a_host_that_keeps_dying_backs_off_and_still_serves_a_healthy_tool(lab):
    assert "keeps failing" not in lab.page("repeating")
    for _ in range(3):
        assert lab.call("repeating", "write", "crash now")["status"] == "unknown"
    assert "It has failed 3 times in a row" in lab.page("repeating")
    assert lab.figure("repeating", "backing_off") == 1
    assert lab.call("repeating", "write")["status"] == "completed"


def test_deferred_work_a_hook_and_a_schedule_run_again_after_a_death(lab):
    agent = lab.site.agent("handling")
    assert agent.post("/channels/desk/defer", params={"step": "crash_once deferred"}).is_success
    assert len(lab.pids("after-deferred")) == 1
    settled(lab.scripts.start(agent, "hooked", say("Done.")))
    assert len(lab.pids("after-hook")) == 1
    assert lab.admin.submit(row_of(lab.admin, SCHEDULES, "handling") + "run/").is_success
    assert len(lab.pids("after-schedule")) == 1


def test_a_sender_is_told_of_a_death_in_a_route_or_in_its_auth(lab):
    agent, path = lab.site.agent("small"), "/channels/desk/run"
    assert error_of(agent.post(path, params={"step": "crash now"})) == (500, "internal_error")
    for step, status in (("crash now", 503), ("crash_once auth", 200)):
        answer = agent.post(path, params={"step": "record route"}, headers={"X-Auth-Step": step})
        assert answer.status_code == status
    assert len(lab.pids("route")) == 1


def test_an_answer_is_checked_again_after_a_death_and_fails_the_turn_after_two(lab):
    def answered(step):
        reply = say(json.dumps({"step": step}))
        return settled(lab.scripts.start(lab.site.agent("shaped"), step, reply))

    assert len(replies(answered("crash_once output"))) == 1
    [failure] = data(answered("crash now"), "turn.failed")
    assert failure["code"] == "invalid_output" and "Segmentation fault" in failure["message"]


def test_on_start_runs_in_each_new_process_until_it_is_what_kills_them(lab):
    [first] = lab.pids("on_start")
    os.kill(first, signal.SIGKILL)
    second = lab.pids("on_start", 2)[1]
    assert lab.call("starting", "read")["result"] == second != first

    lab.site.open_gate("fatal-start")
    os.kill(second, signal.SIGKILL)
    eventually(lambda: lab.figure("starting", "backing_off"))
    assert lab.call("starting", "read")["status"] == "completed"
    (lab.site.folder / "gate-fatal-start").unlink()


@pytest.mark.sandbox
def test_a_confined_host_has_the_same_limit_and_its_crash_is_named(lab):
    token = lab.site.create_token("deployer", "deploy", "chat", "tools", "metrics")
    api, agent = lab.site.agent("", token), lab.site.agent("confined", token)
    files = INSTRUCTIONS | {"agent/agent.toml": "limits.memory_mb = 200"}
    files |= tool("crash", "ctypes.string_at(0)", "import ctypes")
    files |= tool("hoard", "[b'x' * 2**28, time.sleep(600)]", "import time")
    ok(api.post("/deployments/confined/upload", content=packed(files)))
    eventually(lambda: ok(api.get("/deployments/confined"))["status"] == "live", 90)
    eventually(lambda: agent.get("/info").is_success)

    assert "(Segmentation fault) in crash (agent/tools/" in ok(agent.call("crash"))["result"]
    assert "memory limit of 200 MB" in ok(agent.call("hoard"))["result"]
    assert "Confinement Confined" in lab.page("confined")
    assert 'agentserve_host_confined{agent="confined"} 1' in api.get(f"{lab.site.url}/metrics").text
