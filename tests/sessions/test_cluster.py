"""Two nodes on one PostgreSQL database."""

import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from agentserve.testing import call, say
from tests.servers import Chat, data, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses

pytestmark = pytest.mark.postgres

LEASE = 3
DONE = say("Done.")


@pytest.fixture(scope="module")
def nodes(own_variants_site):
    first = own_variants_site("narrow", lease_seconds=LEASE)
    shared = {name: first.env[name] for name in ("DATABASE_URL", "SHOP_DIR")}
    return first, own_variants_site("narrow", env=shared, lease_seconds=LEASE)


@pytest.fixture
def connect(nodes):
    import psycopg

    with ExitStack() as stack:
        url = nodes[0].env["DATABASE_URL"]
        yield lambda: stack.enter_context(psycopg.connect(url, autocommit=True))


def through(node, chat, slug="shop"):
    return Chat(node.agent(slug), chat.accepted)


@contextmanager
def paused(node):
    os.kill(node.server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(node.server.pid, signal.SIGCONT)


def test_a_node_paused_past_its_lease_loses_its_turns_and_cannot_write(nodes, scripts):
    first, second = nodes
    agent, hold = first.agent(), threading.Event()
    write = scripts.start(agent, "paused write", call("slow_write", gate="paused"), DONE)
    reply = scripts.start(agent, "paused reply", say("From the old node", hold=hold), DONE)
    eventually(lambda: first.ledger("paused"))
    reply.wait_for("message.appended")
    with paused(first):
        taken = [settled(through(second, chat)) for chat in (write, reply)]
        first.open_gate("paused")
        hold.set()

    assert replies(settled(scripts.start(agent, "woken", DONE))) == ["Done."]
    assert [write.events(), reply.events()] == taken
    assert [replies(events) for events in taken] == [["Done."]] * 2
    assert statuses(taken[0]) == ["unknown"] and len(first.ledger("paused")) == 1


def test_a_node_paused_inside_a_transaction_does_not_keep_its_locks(nodes, scripts, connect):
    first, second = nodes
    chat = scripts.start(first.agent(), "locked", call("safe_write", gate="locked"), DONE)
    eventually(lambda: first.ledger("locked"))
    holder, watcher = connect(), connect()
    waiting = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
    with ExitStack() as stack:
        # The node asks for the session's row, and is frozen by the time it is granted.
        with holder.transaction():
            holder.execute("SELECT FROM agent_sessions_session WHERE id = %s FOR UPDATE", [chat.id])
            first.open_gate("locked")
            eventually(lambda: watcher.execute(waiting, [holder.info.backend_pid]).fetchall())
            stack.enter_context(paused(first))
        through(second, chat).wait_for("turn.completed")

    assert replies(settled(scripts.start(first.agent(), "unlocked", DONE))) == ["Done."]
    assert statuses(settled(chat)) == ["completed"]
    assert len({run["callId"] for run in first.ledger("locked")}) == 1


def test_a_tool_that_runs_longer_than_the_lease_stays_on_its_node(nodes, scripts, connect):
    first, second = nodes
    chat = scripts.start(first.agent(), "long", call("slow_write", gate="long"), DONE)
    database = connect()
    age = "SELECT EXTRACT(EPOCH FROM now() - started_at) FROM agent_sessions_turn WHERE uid = %s"
    eventually(lambda: database.execute(age, [chat.accepted["turnId"]]).fetchone()[0] > LEASE + 1)
    first.open_gate("long")

    events = settled(through(second, chat))
    assert (statuses(events), data(events, "turn.resumed")) == (["completed"], [])


def test_approvals_sent_to_both_nodes_run_the_call_once(nodes, scripts):
    chat = scripts.start(nodes[0].agent(), "both nodes", refund("both nodes"), DONE)
    [call_id] = parked(chat)
    doors, together = [through(node, chat) for node in nodes], threading.Barrier(50)

    def approve(number):
        together.wait()
        return doors[number % 2].decide(call_id, "approve").status_code

    with ThreadPoolExecutor(50) as pool:
        assert Counter(pool.map(approve, range(50))) == {200: 1, 409: 49}
    assert replies(settled(chat)) == ["Done."] and len(nodes[0].ledger("both nodes")) == 1


def test_a_stop_sent_to_one_node_ends_the_turn_on_the_other(nodes, scripts):
    chat = scripts.start(nodes[0].agent(), "far stop", say("On and on", hold=threading.Event()))
    chat.wait_for("message.appended")
    ok(through(nodes[1], chat).post("/stop"))

    assert scripts.requests("far stop")[0].abandoned.wait(30)
    assert field(settled(chat), "turn.failed", "code") == ["interrupted"]


def test_an_agents_cap_holds_across_nodes(nodes, scripts):
    agents = [node.agent("narrow") for node in nodes]

    def start(number):
        return scripts.start(agents[number % 2], f"cap {number}", say("A b c", delay=0.01))

    with ThreadPoolExecutor(10) as pool:
        logs = list(pool.map(lambda number: settled(start(number)), range(10)))
    edges = ("turn.started", "turn.completed")
    spans = sorted([event["at"] for event in log if event["type"] in edges] for log in logs)
    moments = [moment for span in spans for moment in span]
    assert len(moments) == 20 and moments == sorted(moments)


def test_requests_streams_and_waiting_turns_hold_no_connection(nodes, scripts, connect):
    agent, steps = nodes[0].agent(), (call("slow_read", gate="idle"), DONE)
    chats = [scripts.start(agent, f"idle {number}", *steps) for number in range(40)]
    with ExitStack() as streams:
        for chat in chats:
            streams.enter_context(agent.stream("GET", f"{chat.path}/stream"))
        assert all(chat.get()["status"] == "running" for chat in chats * 3)
        count = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()"
        # Each node has eight threads for requests, the writer, and a few for its chores.
        assert connect().execute(count).fetchone()[0] <= 2 * 12
    nodes[0].open_gate("idle")
    assert all(replies(settled(chat)) == ["Done."] for chat in chats)
