"""A cloud turn, from the outside: it must behave as any other turn does."""

import re
import threading

import psutil

from agentserve.testing import call, say
from tests.cloud.repositories import pid_at
from tests.deployments.operator import INSTRUCTIONS, packed
from tests.servers import eventually, ok
from tests.sessions.scripted_agents import field, replies, settled, statuses

DONE = say("Done.")


def test_subagents_peers_skills_hooks_and_metrics_work_in_a_cloud_turn(
    cloud_site, cloud_agent, repositories, scripts
):
    scripts.plan("look", call("read", path="branch.txt"), say("Seen."))
    scripts.plan("ask", say("Told."))
    hold = threading.Event()
    scripts.plan(
        "team",
        call("skill", name="tidy"),
        call("task", subagent="scout", prompt="look"),
        call("clerk__send_message", message="ask"),
        say("All done.", hold=hold),
    )
    chat = cloud_agent.start("team", cloud=repositories.branch("team"))
    with cloud_agent.stream("GET", f"{chat.path}/stream") as stream:
        next(line for line in stream.iter_lines() if '"delta":"All ' in line)
    hold.set()
    events = settled(chat)

    skill, *reports = field(events, "action.result", "output")
    assert "Sweep first." in skill and reports == ["Seen.", "Told."]
    assert "team" in scripts.told("look")[0]
    assert "at team" in scripts.requests("look")[0].instructions
    eventually((cloud_site.folder / f"hooked-{chat.id}").exists)
    counted = re.compile(r'tool_calls_total{agent="smith".*tool="skill".*} 1')
    eventually(lambda: counted.search(cloud_agent.get(f"{cloud_site.url}/metrics").text))


def test_long_turns_leave_room_for_a_build_and_a_stop_ends_even_one_that_blocks(
    cloud_site, cloud_agent, repositories, scripts
):
    gates = "first", "second"
    chats = [scripts.start(cloud_agent, gate, call("work", gate=gate)) for gate in gates]
    for gate in gates:
        pid_at(cloud_site, gate)
    # With every place for a cloud turn taken, a build still finds a worker.
    token = cloud_site.create_token("ops", "deploy", "unconfine")
    operator = cloud_site.agent("", token)
    settings = f'runtime = "cloud"\ntools = ["read"]\ncloud.repos = ["{repositories.repo.path}"]'
    files = packed(INSTRUCTIONS | {"agent/agent.toml": settings})
    own_token = ok(operator.post("/deployments/hosted/upload?confined=false", content=files))[
        "token"
    ]
    eventually(lambda: ok(operator.get("/deployments/hosted"))["serving"])
    read = call("read", path="app.py")
    waiting = scripts.start(cloud_site.agent("hosted", own_token), "hosted", read, DONE)
    assert waiting.get()["status"] == "queued"

    for chat in chats:
        ok(chat.post("/stop"))
        assert field(settled(chat), "turn.failed", "code") == ["interrupted"]
    assert statuses(settled(waiting)) == ["completed"]
    for gate in gates:
        cloud_site.open_gate(gate)


def test_a_turn_outlives_a_crash_and_a_shutdown_and_keeps_its_edits(
    cloud_site, cloud_agent, scripts
):
    steps = [call("work", gate=gate) for gate in ("server", "grace")]
    edit, read = (
        call("edit", path="app.py", old_text="1", new_text="7"),
        call("read", path="app.py"),
    )
    chat = scripts.start(cloud_agent, "crashes", edit, *steps, read, DONE)
    pid = pid_at(cloud_site, "server")
    cloud_site.kill()
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
    cloud_site.start()
    pid_at(cloud_site, "grace")
    cloud_site.server.process.terminate()
    eventually(lambda: _deaf(cloud_site))
    cloud_site.open_gate("grace")
    assert cloud_site.server.process.wait(30) == 0
    cloud_site.stop()
    cloud_site.start()
    events = settled(chat)

    assert statuses(events) == ["completed", "unknown", "completed", "completed"]
    assert field(events, "turn.resumed", "reason") == ["crash", "shutdown"]
    assert "price = 7" in scripts.told("crashes")[-1] and replies(events) == ["Done."]


def _deaf(site):
    connections = psutil.Process(site.server.pid).net_connections("tcp4")
    return all(each.status != psutil.CONN_LISTEN for each in connections)
