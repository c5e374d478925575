"""Deliveries through deploys, a crash and a restore."""

import threading

import httpx
import pytest

from tests.channels_app.ticket_system import AGENTS
from tests.cli.shell import agentserve
from tests.console.admin.staff import words
from tests.deployments.operator import INSTRUCTIONS, packed
from tests.servers import error_of, eventually, ok

DEPLOYED = """
from agentserve import Channel, GiveUp, public
from ..lib.world import did

channel = Channel(auth=public())
channel.on_start(lambda ctx: did("start VERSION", "deployed"))
channel.on_stop(lambda ctx: did("stop VERSION", "deployed"))

def later(ctx):
    if VERSION == 1:
        raise GiveUp("A bug.")
    did("mended", "work")

@channel.post("/")
async def take(ctx):
    await ctx.defer(later)
"""


def test_a_channel_follows_its_agent_through_deploys_a_stop_and_deletion(ticket_system):
    token = ticket_system.site.create_token("root", "deploy", "unconfine")
    api, sender = ticket_system.site.agent("", token), ticket_system.site.agent("hosted")
    world = {"agent/lib/world.py": (AGENTS / "desk/agent/lib/world.py").read_text()}

    def deploy(version):
        files = {"agent/channels/inbox.py": DEPLOYED.replace("VERSION", version)}
        source = packed(INSTRUCTIONS | world | files)
        # Not confined, because it writes to the test's ledger.
        ok(api.post("/deployments/hosted/upload", content=source, params={"confined": False}))
        eventually(lambda: ticket_system.did(f"start {version}", "deployed"), 90)

    deploy("1")
    plain = ticket_system.site.agent("hosted", ticket_system.token).start("No handler listens")
    plain.settle()
    assert ticket_system.rows(plain.id) == []
    assert sender.post("/channels/inbox").status_code == 202
    failed = ticket_system.row("later", agent="hosted", status="failed")
    deploy("2")
    ok(api.post("/deployments/hosted/stop"))
    ticket_system.wait_for("stop 2", "deployed")
    assert error_of(sender.post("/channels/inbox")) == (503, "agent_stopped")
    assert "waits until its agent runs" in words(ticket_system.press(failed["uid"], "retry"))
    ok(api.post("/deployments/hosted/start"))
    ticket_system.wait_for("mended", "work")
    ticket_system.wait_for("start 2", "deployed", 2)
    ok(api.delete("/deployments/hosted"))

    ticket_system.wait_for("stop 2", "deployed", 2)
    life = [entry["what"] for entry in ticket_system.site.ledger("deployed")]
    assert life == ["start 1", "stop 1", "start 2", "stop 2", "start 2", "stop 2"]
    assert ticket_system.rows("", agent="hosted") == []


def unanswered(ticket_system, *args, **fields):
    def send():
        with pytest.raises(httpx.TransportError):
            ticket_system.deliver(*args, **fields)

    (thread := threading.Thread(target=send)).start()
    return thread


def test_kill_9_loses_no_delivery_and_repeats_no_effect(ticket_system):
    senders = [
        unanswered(ticket_system, "cut", "d-cut", route="hang", message="Cut off", charge=""),
        unanswered(ticket_system, "paying", "d-paying", charge="paying"),
        unanswered(ticket_system, "nameless", route="hang"),
    ]
    ticket_system.deliver("posting", message="Before the kill", reply="hang", archive="posting")
    for step in ("posted cut", "charged paying", "posted nameless", "typing posting"):
        ticket_system.wait_for(*step.split())
    ticket_system.wait_for("archiving", "posting")
    eventually(lambda: len(ticket_system.rows("turn.completed", status="running")) == 1)
    ticket_system.site.kill()
    for sender in senders:
        sender.join()
    for gate in ("cut", "paying", "nameless", "posting"):
        ticket_system.site.open_gate(gate)
    ticket_system.site.start()

    assert ticket_system.row("d-cut", status="done")["attempts"] == "2"
    assert ticket_system.deliver("cut", "d-cut").json()["duplicate"]
    assert len(ticket_system.did("charged", "cut")) == len(ticket_system.did("posted", "cut")) == 1
    assert ticket_system.asked("Cut off") == ticket_system.asked("Before the kill") == 1
    assert (
        len(ticket_system.wait_for("posted", "posting"))
        == len(ticket_system.did("typing", "posting"))
        == 1
    )
    assert [each["attempt"] for each in ticket_system.wait_for("archiving", "posting", 2)] == [1, 2]
    assert "check, then Retry" in ticket_system.row("answered", status="failed")["reason"]
    assert len(ticket_system.did("received", "nameless")) == 1

    unknown = ticket_system.row("d-paying", status="failed")
    assert "may have run" in unknown["reason"] and len(ticket_system.did("charged", "paying")) == 1
    ticket_system.press(unknown["uid"], "retry")
    ticket_system.wait_for("posted", "paying")
    assert len(ticket_system.did("charged", "paying")) == 2


def test_a_restored_backup_posts_nothing_again(ticket_system, tmp_path):
    site, file = ticket_system.site, tmp_path / "backup.tar.gz"
    chat = ticket_system.chat(ticket_system.deliver("restored", reply="hang"))
    ticket_system.wait_for("typing", "restored")
    agentserve("backup", file, "--state-root", site.state_root, env=site.env)
    site.open_gate("restored")
    ticket_system.wait_for("posted", "restored")
    site.stop()
    assert site.ledger("tickets")[-1]["what"] == "stopped"
    agentserve("restore", file, "--force", "--state-root", site.state_root, env=site.env)
    site.start()

    assert (
        "restored from a backup"
        in ticket_system.row(chat.id, kind="event", status="failed")["reason"]
    )
    assert len(ticket_system.did("posted", "restored")) == 1
    eventually(lambda: site.ledger("tickets")[-1]["what"] == "started")
