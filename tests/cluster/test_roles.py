"""Two nodes that take requests and a worker, on PostgreSQL with no Redis."""

import json
import re
import shutil
import threading
from contextlib import closing, contextmanager

import pytest

from agentserve.server_handle import announced
from agentserve.testing import call, say
from tests.cluster.nodes import Cluster
from tests.console.admin.staff import ADD_USERS, AdminClient
from tests.deployments.operator import INSTRUCTIONS, packed, tool
from tests.servers import Chat, data, error_of, eventually, ok
from tests.sessions.scripted_agents import (
    build_agents,
    field,
    parked,
    refund,
    replies,
    running_scripts,
    settled,
)

pytestmark = pytest.mark.postgres

DONE = say("Done.")
FILES = {"note.txt": "From the front"}
KEY = "the-key-of-the-whole-cluster"
# Importing it leaves the ids of the processes above its host where the test can see it.
TELLTALE = """
import os, pathlib, psutil
for above in psutil.Process().parents():
    pathlib.Path(os.environ["SHOP_DIR"], f"imported-by-{above.pid}").touch()
"""


@pytest.fixture(scope="module")
def scripts():
    with running_scripts() as scripts:
        yield scripts


@pytest.fixture(scope="module")
def cluster(databases, scripts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    agents = build_agents(folder / "agents")
    shutil.copytree(agents / "shop", agents / "private")
    for name, text in tool("telltale", "1", TELLTALE).items():
        (agents / "private" / name).write_text(text)
    storage = {"BACKEND": "django.core.files.storage.FileSystemStorage"}
    storage["OPTIONS"] = {"location": str(folder / "bucket")}
    env = scripts.model.env | databases.prepare(folder)
    env |= {"AGENTSERVE_SECRET_KEY": KEY, "AGENTSERVE_ARCHIVE_STORAGE": json.dumps(storage)}
    with closing(Cluster(agents, folder, env)) as cluster:
        cluster.fronts = [cluster.launch("serve", "--no-turns") for _ in range(2)]
        cluster.worker = cluster.launch("worker", "--agent", "shop", "--agent", "teller")
        for node in cluster.nodes:
            node.ready()
        yield cluster


@pytest.fixture(scope="module")
def viewer(cluster):
    cluster.worker.manage("shell", "-c", ADD_USERS)
    with AdminClient(cluster.fronts[0].url) as staff_client:
        staff_client.sign_in("viewer")
        yield staff_client


@contextmanager
def strays(*nodes):
    try:
        yield [node.ready() for node in nodes]
    finally:
        for node in nodes:
            node.stop()


def through(node, chat):
    return Chat(node.agent(), chat.accepted)


def node_of(cluster, chat):
    turn = "SELECT node FROM agent_sessions_turn WHERE uid = %s"
    return cluster.query(turn, chat.accepted["turnId"])[0][0]


def test_any_node_streams_approves_and_stops_what_another_accepted(cluster, scripts):
    one, other = cluster.fronts
    endless = say("On and on", hold=threading.Event())
    chat = scripts.start(one.agent(), "anywhere", refund("anywhere"), DONE, endless)
    far = through(other, chat)
    [call_id] = parked(far)
    ok(far.decide(call_id, "approve"))
    assert replies(settled(chat)) == ["Done."] and len(one.ledger("anywhere")) == 1

    far.send("Go on")
    eventually(lambda: "On" in "".join(field(chat.events(), "message.appended", "delta")))
    assert cluster.query("SELECT node FROM agent_sessions_turn WHERE state = 'running'") == [
        (cluster.id_of(cluster.worker),)
    ]
    ok(chat.post("/stop"))
    assert scripts.requests("anywhere")[-1].abandoned.wait(30)
    assert field(settled(far), "turn.failed", "code") == ["interrupted"]


def test_without_redis_live_streams_on_every_node_have_every_event(cluster, scripts):
    hold, text = threading.Event(), "A word at a time. " * 8
    scripts.plan("no redis", call("slow_read", gate="live"), say(text, delay=0.02, hold=hold))
    chat = cluster.fronts[0].agent().start("no redis")
    route, params = f"{chat.path}/stream", {"until": "idle"}
    one, other = (node.agent().stream("GET", route, params=params) for node in cluster.fronts)
    with one as first, other as second:
        cluster.worker.open_gate("live")
        hold.set()
        streams = [[json.loads(x) for x in each.iter_lines() if x] for each in (first, second)]

    assert streams == [settled(chat)] * 2 and replies(streams[0]) == [text]


def test_files_sent_to_one_node_are_read_on_the_worker(cluster, scripts):
    scripts.plan("files", call("read", path="note.txt"), DONE)
    settled(cluster.fronts[0].agent().start("files", workspaceFiles=FILES))

    assert "From the front" in scripts.told("files")[0]


def test_a_deployment_and_a_secret_made_on_one_node_reach_the_worker(cluster, scripts):
    one, other = cluster.fronts
    token = one.manage("create_token", "ops", "--scope=deploy", "--scope=chat", "--scope=tools")
    api, teller = one.agent("", token), other.agent("teller", token)
    files = INSTRUCTIONS | {"agent/agent.toml": 'secrets = ["PIN"]\n'}
    files |= tool("pin", 'len(ctx.secrets["PIN"])')
    ok(api.put("/agents/teller/secrets/PIN", json={"value": "a-long-pin-0000"}))
    ok(api.post("/deployments/teller/upload", content=packed(files)))
    eventually(lambda: teller.get("/info").status_code == 200, 90)

    events = settled(scripts.start(teller, "deployed", call("pin"), DONE))
    assert field(events, "action.result", "output") == [15]  # No other node runs turns.
    assert list(cluster.folder.glob("bucket/*.tar.gz"))
    assert not list(one.state_root.glob("archives/*"))


def test_a_session_says_that_a_deployment_does_not_load_on_the_worker(cluster, viewer):
    front, live = cluster.fronts[0], cluster.folder / "teller-is-live"
    token = front.manage(
        "create_token", "breaker", "--scope=deploy", "--scope=chat", "--scope=unconfine"
    )
    api, teller = front.agent("", token), front.agent("teller", token)
    # The worker fails only after another node has made the generation live.
    source = f"""import os, psutil, time
above = [each.pid for each in psutil.Process().parents()]
if {cluster.worker.pid} in above and "/cache/builds/" not in __file__:
    while not os.path.exists({str(live)!r}):
        time.sleep(0.05)
    import only_on_the_front
"""
    files = INSTRUCTIONS | tool("pin", "0", source)
    ok(api.post("/deployments/teller/upload?confined=false", content=packed(files)))
    eventually(lambda: ok(api.get("/deployments/teller"))["status"] == "live", 90)
    live.touch()
    eventually(lambda: "teller default none" in viewer.read("/admin/cluster/"))

    chat = teller.start("Nobody can run this")
    said = chat.wait_for("turn.progress")["text"]
    assert "teller does not load on the node" in said and "only_on_the_front" in said
    ok(chat.post("/stop"))


def test_a_limited_worker_neither_imports_nor_runs_another_agent(cluster, viewer):
    chat = cluster.fronts[0].agent("private").start("Nobody runs this")

    assert "No node of the default pool runs private" in chat.wait_for("turn.progress")["text"]
    importers = {int(p.name.rpartition("-")[2]) for p in cluster.folder.glob("imported-by-*")}
    assert importers & {node.pid for node in cluster.nodes} == {node.pid for node in cluster.fronts}
    assert re.search(r"private default none 0 1 \d+ s 0 0", viewer.read("/admin/cluster/"))
    assert not data(chat.events(), "turn.started")
    ok(chat.post("/stop"))


def test_a_worker_on_which_the_agent_does_not_load_is_not_counted(cluster, viewer, tmp_path):
    shutil.copytree(cluster.agents / "private", tmp_path / "private")
    (tmp_path / "private/agent/agent.py").write_text("import only_on_the_front")
    others = Cluster(tmp_path, cluster.folder, cluster.env)
    with closing(others), strays(others.launch("worker")):
        chat = cluster.fronts[0].agent("private").start("Nobody can run this")

        assert "in that node's --dir, and load there" in chat.wait_for("turn.progress")["text"]
        assert "private default none" in viewer.read("/admin/cluster/")
        ok(chat.post("/stop"))


def test_the_admin_shows_nodes_and_the_turns_that_they_hold(cluster, scripts, viewer):
    chat = scripts.start(cluster.fronts[0].agent(), "shown", call("slow_read", gate="shown"), DONE)
    chat.wait_for("action.started")
    page, worker = viewer.read("/admin/cluster/"), cluster.id_of(cluster.worker)
    cluster.worker.open_gate("shown")

    assert re.search(rf"{worker} up .*? Worker shop, teller default [^A-Z]+ left 1 ", page)
    assert page.count("Requests all") == 2 and page.count("this one") == 1
    assert f"Turn {chat.accepted['turnId']} shop {worker}" in page
    settled(chat)


def test_a_node_with_another_state_root_or_other_keys_says_so_and_takes_no_work(
    cluster, scripts, viewer, tmp_path
):
    scripts.plan("kept", DONE, DONE)
    kept = cluster.fronts[0].agent().start("kept", workspaceFiles=FILES)
    settled(kept)
    launched = (
        cluster.launch("serve", state_root=tmp_path),
        cluster.launch("serve", AGENTSERVE_SECRET_KEY="a-key-of-its-own"),
        cluster.launch("worker", AGENTSERVE_ENCRYPTION_KEYS="keys-of-its-own"),
    )
    causes = ("lacks the cluster's workspaces", "SECRET_KEY is not", "same AGENTSERVE_ENCRYPTION")
    with strays(*launched) as (homeless, keyless, _):
        page = viewer.read("/admin/cluster/")
        for node, cause in zip(launched, causes, strict=True):
            assert cause in node.server.log and cause in page
            assert error_of(node.probe("readyz")) == (503, "unavailable")
        shop = homeless.agent()
        for refused in (
            shop.post("/session", json={"message": "Lost?", "workspaceFiles": FILES}),
            shop.call("edit", {"path": "a", "new_text": "b"}, sessionId=kept.id),
            shop.get(f"{kept.path}/files"),
            shop.delete(kept.path),
        ):
            assert error_of(refused) == (409, "workspace_unavailable")
        assert not (tmp_path / "workspaces").exists()

        # A message needs neither, and its turn goes to a node that has both.
        for name, node in ("homeless", homeless), ("keyless", keyless):
            steps = call("slow_read", gate=name), DONE
            chat = scripts.start(node.agent(), name, *steps)
            chat.wait_for("action.started")
            assert node_of(cluster, chat) == cluster.id_of(cluster.worker)
            node.open_gate(name)
            settled(chat)

        shutil.copy(cluster.worker.state_root / "cluster.id", tmp_path)
        eventually(lambda: "state root was mounted. Restart it." in homeless.server.log)

    assert replies(settled(kept.send("Still here?"))) == ["Done."] * 2
    assert announced(cluster.worker.state_root)[0] in {node.url for node in cluster.fronts}


def test_nodes_that_lose_the_state_root_hand_turns_back_until_one_is_adopted(cluster, scripts):
    worker, steps = cluster.worker, (call("slow_read", gate="moved"), DONE)
    chat = scripts.start(cluster.fronts[0].agent(), "moved", *steps)
    chat.wait_for("action.started")
    (worker.state_root / "cluster.id").unlink()

    assert "No node" in chat.wait_for("turn.progress")["text"]
    assert "has lost its state root" in worker.server.log
    worker.open_gate("moved")
    assert "is now the cluster's state root" in worker.manage("adopt_state_root")
    assert replies(settled(chat)) == ["Done."]
    for node in cluster.nodes[:3]:
        eventually(lambda node=node: node.probe("readyz").status_code == 200)
