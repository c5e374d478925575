"""`serve --workers 2` on PostgreSQL with no Redis. The tests share it, and the last stop it."""

import http.client
import json
import os
import re
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentserve.backup.layout import UNFINISHED
from agentserve.server_handle import announced
from agentserve.testing import call, say
from tests.cluster.nodes import Cluster
from tests.servers import AGENTS, data, eventually, types

pytestmark = [pytest.mark.postgres, pytest.mark.timeout(180)]


@pytest.fixture(scope="module")
def cluster(databases, scripted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    shutil.copytree(AGENTS / "shop", folder / "agents" / "shop")
    env = scripted.env | databases.prepare(folder) | {"AGENTSERVE_LEASE_SECONDS": "4"}
    with closing(Cluster(folder / "agents", folder, env)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def site(cluster):
    return started(cluster.launch("serve", "--workers", "2"))


def started(node):
    node.ready()
    eventually(lambda: "2 of 2 workers are ready" in node.server.log)
    return node


def workers(site):
    return {child.pid: child for child in psutil.Process(site.pid).children()}


@contextmanager
def logging(site, *texts):
    """Wait, after the block, until the log has gained each of these."""
    start = len(site.server.log)
    yield
    eventually(lambda: all(re.search(text, site.server.log[start:]) for text in texts))


def connect(site):
    """Unlike httpx, it does not open a new connection if the server closes this one."""
    connection = http.client.HTTPConnection(httpx.URL(site.url).netloc.decode(), timeout=60)
    connection.connect()
    connection.auto_open = False
    return closing(connection)


def get(site, connection, path):
    connection.request("GET", path, headers={"Authorization": f"Bearer {site.local_token}"})
    response = connection.getresponse()
    assert response.status == 200
    return response


def holder(site, connection):
    """The id of the worker that has the other end."""
    own = connection.sock.getsockname()

    def holders():
        # While other sockets open and close, the kernel's list of them may skip one.
        everyone = workers(site).items()
        return [pid for pid, it in everyone if any(c.raddr == own for c in it.net_connections())]

    [pid] = eventually(holders)
    return pid


def scrape(site):
    families = text_string_to_metric_families(site.probe("metrics").text)
    return [sample for family in families for sample in family.samples]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_nodes_start_with_one_banner_and_commands_find_the_supervisor(cluster, site):
    nodes = cluster.query("SELECT pid FROM agent_sessions_node")

    assert {pid for (pid,) in nodes} == set(workers(site)) and len(nodes) == 2
    assert site.server.log.count("Create the first administrator") == 1
    assert announced(site.state_root) == (site.url, site.pid)
    libraries = [each.path for each in psutil.Process(site.pid).memory_maps()]
    assert not [path for path in libraries if "psycopg" in path]


def test_a_burst_of_connections_is_shared_evenly(site):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(site)) for _ in range(20)]
        for connection in connections:
            get(site, connection, "/readyz").read()
        shares = Counter(holder(site, connection) for connection in connections)

    assert len(shares) == 2 and min(shares.values()) >= 8


def test_a_stream_on_either_worker_gets_text_more_often_than_the_poll_would_bring_it(site, model):
    hold = threading.Event()
    model.add(say("word " * 40, delay=0.05, hold=hold))
    chat = site.agent().start("Hello")

    def arrivals(response):
        began = time.monotonic()
        return list(iter(response.read1, b"")), time.monotonic() - began

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        streams = {}
        while len(streams) < 2:
            connection = stack.enter_context(connect(site))
            response = get(site, connection, f"/shop/v1{chat.path}/stream?until=idle")
            streams[holder(site, connection)] = response
        hold.set()
        for chunks, seconds in pool.map(arrivals, streams.values()):
            assert sum(b"message.appended" in chunk for chunk in chunks) > seconds + 2
            lines = filter(None, b"".join(chunks).splitlines())
            assert list(map(json.loads, lines)) == chat.events()


def test_every_scrape_has_the_counters_of_all_workers(site, model):
    def turns():
        found = [s for s in scrape(site) if s.name == "agentserve_turns_total"]
        return {s.labels["worker"]: s.value for s in found}

    before = sum(turns().values())
    model.add(say("Hi."))
    site.agent().start("Hello").settle()
    eventually(lambda: sum(turns().values()) == before + 1)

    first, *others = (turns() for _ in range(4))
    assert first.keys() == {"1", "2"} and others == [first] * 3
    assert [s.labels for s in scrape(site) if s.name == "agentserve_database_up"] == [{}]


def test_sighup_replaces_each_worker_with_no_failed_request_and_no_lost_reply(cluster, site, model):
    hold, done, old = threading.Event(), threading.Event(), set(workers(site))
    model.add(say("One two three.", hold=hold))
    chat = site.agent().start("Hello")
    chat.wait_for("message.appended")
    (site.path / "shop/agent/tools/added.py").write_text(
        "import logging\nfrom agentserve import tool\n\n@tool\ndef added() -> str:\n"
        '    "Is new."\n    logging.getLogger("added").warning("It ran")\n    return "new"\n'
    )

    def keep_asking(path):
        answered = 0
        while not done.is_set():
            with connect(site) as connection:
                while connection.sock and not done.wait(0.02):
                    answered += bool(get(site, connection, path).read())
        return answered

    with connect(site) as idle, connect(site) as reader, ThreadPoolExecutor() as pool:
        get(site, idle, "/readyz").read()
        stream = get(site, reader, f"/shop/v1{chat.path}/stream?until=idle")
        asking = [pool.submit(keep_asking, path) for path in ["/readyz", "/shop/v1/info"] * 2]
        busy = {holder(site, reader), runner_of(cluster, chat)}
        try:
            with logging(site, "Every worker has been restarted"):
                os.kill(site.pid, signal.SIGHUP)
                eventually(lambda: any(is_replaced(site, pid) for pid in busy))
                hold.set()
                streamed = [json.loads(line) for line in stream.read().splitlines() if line]
        finally:
            done.set()
        assert all(each.result() for each in asking)
        assert b'"added"' in get(site, idle, "/shop/v1/info").read()

    assert len(workers(site)) == 2 and not old & set(workers(site))
    assert data(streamed, "message.completed")[0]["text"] == "One two three."
    assert not {"turn.resumed", "message.discarded"} & set(types(streamed))
    with logging(site, r"WARNING \[worker=[12] .*It ran"):
        site.agent().call("added")


def runner_of(cluster, chat):
    [(pid,)] = cluster.query(
        "SELECT pid FROM agent_sessions_node n JOIN agent_sessions_turn t ON t.node = n.id "
        "WHERE t.session_id = %s",
        chat.id,
    )
    return pid


def is_replaced(site, pid):
    number = psutil.Process(pid).environ()["_AGENTSERVE_WORKER"]
    ready = re.findall(rf"Worker {number} \(process (\d+)\) is ready", site.server.log)
    return ready and int(ready[-1]) != pid


def test_a_restart_onto_an_agent_that_does_not_load_leaves_the_old_workers_serving(site):
    old, broken = set(workers(site)), site.path / "shop/agent/tools/broken.py"
    broken.write_text("def (")
    with logging(site, "The restart has stopped.*The agent shop does not load"):
        os.kill(site.pid, signal.SIGHUP)
    broken.unlink()

    eventually(lambda: set(workers(site)) == old)
    assert site.agent().get("/info").status_code == 200


def test_a_restart_does_not_migrate_the_database_under_the_old_workers(cluster, site):
    old = set(workers(site))
    rename = "UPDATE django_migrations SET app = %s WHERE app = %s RETURNING id"
    cluster.query(rename, "hidden", "axes")
    with logging(site, "changes the database", "The restart has stopped"):
        os.kill(site.pid, signal.SIGHUP)
    cluster.query(rename, "axes", "hidden")

    assert set(workers(site)) == old
    assert site.agent().get("/info").status_code == 200


def test_a_dead_worker_is_tried_again_until_it_starts_and_its_turn_goes_on(cluster, site, model):
    model.add(call("safe_write", gate="killed"), say("Done."))
    chat = site.agent().start("Write")
    eventually(lambda: site.ledger("killed"))
    (obstacle := site.state_root / UNFINISHED).touch()

    with logging(site, "died with signal 9", r"could not start.*\n.*starts again in"):
        os.kill(runner_of(cluster, chat), signal.SIGKILL)
    assert {site.probe("readyz").status_code for _ in range(4)} == {200}
    assert sorted(s.value for s in scrape(site) if s.name == "agentserve_worker_up") == [0, 1]
    with logging(site, "is ready"):
        obstacle.unlink()

    site.open_gate("killed")
    assert "turn.completed" in types(chat.settle())
    assert len(cluster.query("SELECT id FROM agent_sessions_node")) == 2


def test_a_frozen_worker_is_replaced(site):
    frozen = next(iter(workers(site).values()))
    with logging(site, f"process {frozen.pid}. has been silent", "is ready"):
        frozen.suspend()

    assert has_ended(frozen) and len(workers(site)) == 2


def id_of_worker_1(cluster, site):
    numbers = {it.environ()["_AGENTSERVE_WORKER"]: it for it in workers(site).values()}
    return cluster.id_of(numbers["1"])


@pytest.fixture(scope="module")
def id_before_the_stop(cluster, site):
    return id_of_worker_1(cluster, site)


@pytest.mark.usefixtures("id_before_the_stop")
def test_ctrl_c_lets_each_worker_finish_its_calls_and_then_ends_all(cluster, site):
    running = workers(site).values()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(site.agent().call, "slow_write", {"gate": "last"}) for _ in range(2)]
        eventually(lambda: len(site.ledger("last")) == 2)
        os.kill(site.pid, signal.SIGINT)
        eventually(lambda: not announced(site.state_root))
        site.open_gate("last")
        assert [each.result().json()["result"] for each in calls] == ["last", "last"]

    assert site.server.process.wait(60) == 0
    assert all(map(has_ended, running))
    assert cluster.query("SELECT id FROM agent_sessions_node") == []
    assert "Traceback" not in site.server.log


@pytest.fixture(scope="module")
def next_site(cluster, site, id_before_the_stop):
    site.stop()
    return started(cluster.launch("worker", AGENTSERVE_WORKERS="2"))


def test_the_worker_that_runs_jobs_comes_back_under_the_id_that_held_them(
    cluster, next_site, id_before_the_stop
):
    assert id_of_worker_1(cluster, next_site) == id_before_the_stop


def test_workers_end_when_their_supervisor_is_killed(cluster, next_site):
    running = workers(next_site).values()

    os.kill(next_site.pid, signal.SIGKILL)

    eventually(lambda: all(map(has_ended, running)))
    nodes = {pid for (pid,) in cluster.query("SELECT pid FROM agent_sessions_node")}
    assert not nodes & {worker.pid for worker in running}
