import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentserve.testing import call, say
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled


def test_a_parked_turn_holds_no_place_and_keeps_its_rank(variants_site, scripts):
    agent = variants_site.agent("narrow")
    old = scripts.start(agent, "rank old", refund("rank"), say("Old."))
    [call_id] = parked(old)
    running = scripts.start(agent, "rank running", call("slow_read", gate="never"))
    running.wait_for("action.started")
    young = scripts.start(agent, "rank young", call("note", text="rank"), say("Young."))
    ok(old.decide(call_id, "approve"))
    assert old.get()["status"] == young.get()["status"] == "queued"
    ok(running.post("/stop"))

    assert replies(settled(young)) == ["Young."]
    assert [run["tool"] for run in variants_site.ledger("rank")] == ["refund", "note"]
    assert field(settled(old), "turn.queued", "position") == [1]
    assert data(settled(running), "turn.queued") == []


def test_a_turn_that_is_stopped_or_erased_gives_its_place_up(variants_site, scripts):
    agent = variants_site.agent("narrow")
    running = scripts.start(agent, "place running", call("slow_read", gate="never"))
    running.wait_for("action.started")
    stopped = scripts.start(agent, "place stopped")
    ok(stopped.post("/stop"))
    last = scripts.start(agent, "place last", say("Mine."))
    ok(agent.delete(running.path))

    assert field(settled(last), "turn.queued", "position") == [1]
    assert data(settled(stopped), "turn.started") == [] and stopped.get()["queued"] == 0


@pytest.fixture(scope="module")
def small(own_variants_site):
    return own_variants_site("narrow", "hurried", max_node_turns=2)


def test_a_node_runs_no_more_turns_than_its_own_limit(small, scripts):
    steps = (call("slow_read", gate="node"), say("Done."))
    chats = [scripts.start(small.agent(), f"node {n}", *steps) for n in range(3)]
    eventually(lambda: len(small.ledger("node")) == 2)
    assert [chat.get()["status"] for chat in chats] == ["running", "running", "queued"]
    small.open_gate("node")
    assert [replies(settled(chat)) for chat in chats] == [["Done."]] * 3


def test_the_queue_keeps_its_order_across_a_kill_and_downtime_is_not_run_time(small, scripts):
    narrow, hurried = small.agent("narrow"), small.agent("hurried")
    first = scripts.start(narrow, "line", call("slow_read", gate="line"), say("Done."))
    names = [f"line {n}" for n in range(1, 6)]
    line = [scripts.start(narrow, name, call("note", text=name), say("Done.")) for name in names]
    first.wait_for("action.started")
    # After the restart the older turn has the one place, so the killed one has to queue.
    older = scripts.start(hurried, "downtime older", refund("downtime"), say("Done."))
    [call_id] = parked(older)
    killed = scripts.start(hurried, "downtime", call("slow_read", gate="line"), say("Done."))
    killed.wait_for("action.started")
    ok(older.decide(call_id, "approve"))
    small.kill()
    time.sleep(3.5)  # Longer than the agent's time limit.
    small.start()
    small.open_gate("line")

    logs = [settled(chat) for chat in (first, *line, older, killed)]
    assert [replies(log) for log in logs] == [["Done."]] * 8
    assert [field(log, "turn.queued", "position") for log in logs[1:6]] == [[1], [2], [3], [4], [5]]
    assert [run["about"] for run in small.ledger() if run["tool"] == "note"] == names
    assert field(logs[-1], "turn.queued", "position") == [1]


@pytest.mark.sqlite
def test_turns_wait_for_another_writer_of_the_database_and_do_not_fail(variants_site, scripts):
    agent = variants_site.agent()
    other = sqlite3.connect(
        variants_site.state_root / "db.sqlite3", timeout=30, isolation_level=None
    )
    with closing(other), ThreadPoolExecutor(16) as pool:
        steps = (call("note", text="contended"), say("Done."))
        started = [pool.submit(scripts.start, agent, f"contended {n}", *steps) for n in range(16)]
        while len(variants_site.ledger("contended")) < 16:
            other.executescript("BEGIN IMMEDIATE; UPDATE agent_sessions_session SET title = title")
            time.sleep(0.02)
            other.execute("COMMIT")
            time.sleep(0.02)
    assert [replies(settled(chat.result())) for chat in started] == [["Done."]] * 16
    assert "locked" not in variants_site.server.log
