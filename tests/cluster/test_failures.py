"""Three nodes on a PostgreSQL and a Redis of their own. The last test leaves one of them dead."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime

import pytest

from agentserve.testing import ScriptedModel
from benchmarks.crashes.model import Model
from benchmarks.crashes.till import AGENT
from tests.cluster.load import Load
from tests.cluster.nodes import LEASE, Cluster
from tests.cluster.services import Postgres, Redis
from tests.servers import data, error_of, eventually, ok

pytestmark = [pytest.mark.postgres, pytest.mark.redis, pytest.mark.initdb, pytest.mark.timeout(240)]

# With the default lease of 15 s, this makes 20.
MARGIN_SECONDS = 5
WORDS = "agent_sessions_searchwords"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, model, woken = tmp_path_factory.mktemp("cluster"), Model(), set()

    def respond(request):
        # A node that wakes may still send the request that it was about to. That repeats no step.
        step = (own := Model()).respond(request)
        for asked, at in own.last_asked.items():
            if not (request.body["model"] in woken and asked in model.last_asked):
                model.last_asked[asked] = at
        return step

    with Postgres() as postgres, Redis() as redis, ScriptedModel(respond=respond) as scripted:
        (ledger := folder / "till-ledger").touch()
        env = {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url, "TILL_LEDGER": str(ledger)}
        with closing(Cluster(AGENT, folder, scripted.env | env)) as cluster:
            for number in range(3):
                cluster.launch("serve", AGENTSERVE_MODEL=f"chat:node-{number}")
            for node in cluster.nodes:
                node.ready()
            cluster.postgres, cluster.redis, cluster.woken = postgres, redis, woken
            cluster.audit = lambda load: load.audit(cluster.nodes[0], ledger, model)
            yield cluster


def test_nodes_that_start_together_on_nothing_migrate_once_and_share_one_state_root(cluster):
    applied = cluster.query("SELECT app, name FROM django_migrations")

    assert applied and len(applied) == len(set(applied))
    assert len({cluster.id_of(node) for node in cluster.nodes}) == 3
    for node in cluster.nodes:
        assert node.becomes_ready()
        assert "ERROR" not in node.server.log and "Traceback" not in node.server.log


def test_a_node_that_freezes_in_a_search_does_not_keep_the_sessions_locked(cluster):
    other, _, frozen = cluster.nodes
    chat = other.agent("till").start("searched-for")
    chat.settle()
    waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = %s::regclass"

    with cluster.connect() as database, ThreadPoolExecutor() as pool:
        database.execute(f"LOCK {WORDS} IN EXCLUSIVE MODE")
        search = pool.submit(frozen.agent("till").get, "/sessions", params={"q": "search"})
        eventually(lambda: cluster.query(waits, WORDS))
        with frozen.paused():
            database.rollback()
            ok(other.agent("till").delete(chat.path))
        assert error_of(search.result()) == (503, "unavailable")
    assert frozen.becomes_ready() and "Traceback" not in frozen.server.log


def test_nodes_carry_on_after_postgresql_restarts(cluster):
    load = Load(cluster.nodes, "restart")
    with load.running():
        load.goes_on()
        cluster.postgres.stop()
        for node in cluster.nodes:
            eventually(lambda node=node: node.probe("readyz").status_code == 503)
        cluster.postgres.start()
        load.goes_on()

    cluster.audit(load)
    for node in cluster.nodes:
        assert node.becomes_ready()
        assert "Traceback" not in node.server.log


def test_no_turn_write_or_event_is_lost_to_a_kill_a_pause_and_a_restart_of_redis(cluster):
    survivor, killed, frozen = cluster.nodes
    load, orphans = Load(cluster.nodes, "storm"), []

    def turns_of(node_id):
        held = "SELECT uid FROM agent_sessions_turn WHERE state = 'running' AND node = %s"
        return {uid for (uid,) in cluster.query(held, node_id)}

    @contextmanager
    def caught_at_work(node):
        """Freeze a node that has turns, and keep it so until others have taken them."""
        node_id = cluster.id_of(node)
        with ExitStack() as pause:

            def freeze():
                pause.close()
                eventually(lambda: len(turns_of(node_id)) > 1)
                pause.enter_context(node.paused())
                return len(turns := turns_of(node_id)) > 1 and (time.time(), turns)

            orphans.append(eventually(freeze))
            yield
            eventually(lambda: not turns_of(node_id))

    with load.running():
        load.goes_on()
        with caught_at_work(killed):
            killed.kill()
        cluster.redis.stop()
        eventually(lambda: "Redis" in cluster.problem_of(survivor))
        load.goes_on()
        cluster.redis.start()
        with caught_at_work(frozen):
            cluster.woken.add("node-2")
        load.goes_on()

    events = [event for log in cluster.audit(load) for event in log]
    assert data(events, "approval.resolved") and data(events, "action.result")
    resumed = [event for event in events if event["data"] == {"reason": "crash"}]
    for since, turns in orphans:
        waits = {}
        for event in resumed:
            wait = datetime.fromisoformat(event["at"]).timestamp() - since
            if event["turnId"] in turns and wait > 0:
                waits.setdefault(event["turnId"], wait)
        assert waits and max(waits.values()) < LEASE + MARGIN_SECONDS
    for node in (survivor, frozen):
        assert node.server.process.poll() is None
        eventually(lambda node=node: cluster.problem_of(node) == "")
        assert node.becomes_ready()
        assert "Traceback" not in node.server.log
