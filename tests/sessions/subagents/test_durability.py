"""Subagents across a crash, a restore, retention and races between nodes."""

import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentserve.testing import ScriptedModel, call, calls, say
from benchmarks.log_rules import broken_rules
from tests.cli.shell import agentserve
from tests.databases import POSTGRES_URL
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, parked, refund, replies, settled, statuses
from tests.sessions.subagents.agents import build_team, children, family_settled, task

DONE = say("Done.")
DECISIONS = {"approval": {"decision": "approve"}, "question": {"answer": "That one"}}
ERASE_AND_START = """
from datetime import timedelta
from django.utils import timezone
from agentserve.loader import load
from pathlib import Path
from sessions import retention
from sessions.message import Message, MessageOptions
from sessions.actions.send import Address, send
from sessions.models import Session
Session.objects.update(updated_at=timezone.now() - timedelta(days=2))
retention.erase_expired()
job = Message.from_text("loopback", "nightly", MessageOptions(task=True))
project = load(Path({folder!r}))
print(send(project, Address(project.slug, "cron"), job).session_id)
"""


@pytest.fixture(scope="module")
def crash(make_site, scripts, tmp_path_factory):
    """One `kill -9`, after which the quoter is gone from the folder."""
    folder = build_team(tmp_path_factory.mktemp("team"), "team")
    with closing(make_site(folder, scripts.model.env)) as site:
        team = site.agent("team")
        asks = task(scripts, "kill checker", refund("kill"), DONE, subagent="checker")
        jobs = {
            "parked": task(scripts, "kill clerk", asks, DONE),
            "read": task(scripts, "kill reader", call("slow_read", gate="read"), DONE),
            "write": task(scripts, "kill writer", call("slow_write", gate="write"), DONE),
            "gone": task(
                scripts, "kill quoter", say("{", hold=threading.Event()), subagent="quoter"
            ),
        }
        jobs["read"] = calls(jobs["read"], call("slow_read", gate="beside"))
        chats = {name: scripts.start(team, f"kill {name}", job, DONE) for name, job in jobs.items()}
        parked(chats["parked"])
        children(chats["gone"])[0].wait_for("message.appended")
        eventually(lambda: all(map(site.ledger, ("read", "beside", "write"))))
        site.kill()
        shutil.rmtree(folder / "team/agent/subagents/quoter")
        site.open_gate("read")
        site.open_gate("beside")
        site.start()
        yield SimpleNamespace(site=site, team=team, folder=folder, **chats)


def test_a_subagent_parked_on_an_approval_finishes_after_a_kill(crash):
    [call_id] = parked(crash.parked)
    ok(crash.parked.decide(call_id, "approve"))
    assert replies(family_settled(crash.parked)) == ["Done."]
    assert len(crash.site.ledger("kill")) == 1


def test_a_parent_killed_in_mid_step_starts_no_second_child(crash):
    events = family_settled(crash.read)
    assert field(events, "turn.resumed", "reason")[0] == "crash"
    assert statuses(events) == ["completed"] * 2 and len(data(events, "subagent.started")) == 1


def test_a_childs_write_is_not_repeated(crash):
    assert replies(family_settled(crash.write)) == ["Done."]
    assert statuses(children(crash.write)[0].events()) == ["unknown"]
    assert len(crash.site.ledger("write")) == 1


def test_a_subagent_that_left_the_folder_fails_and_the_parent_goes_on(crash, scripts):
    assert replies(family_settled(crash.gone)) == ["Done."]
    assert "no longer has the subagent quoter" in scripts.told("kill gone")[0]


def test_a_restore_ends_a_family_and_retention_erases_it_whole(crash, scripts, tmp_path):
    site, team, file = crash.site, crash.team, tmp_path / "backup.tar.gz"
    done = task(scripts, "kept early", DONE)
    old = scripts.start(team, "restored", task(scripts, "restored clerk", refund("restored")))
    parked(old)
    [child] = children(old)
    on_site = ("--state-root", site.state_root)
    agentserve("backup", file, *on_site, env=site.env)
    site.kill()
    agentserve("restore", file, "--force", *on_site, env=site.env)
    site.start()
    assert field(family_settled(old), "turn.failed", "code") == ["restored"]
    assert statuses(child.events()) == ["unknown"] and old.get("/approvals")["approvals"] == []

    live = scripts.start(team, "kept", done, task(scripts, "kept late", refund("kept")))
    parked(live)
    scripts.plan("nightly", DONE)
    site.env["AGENTSERVE_RETENTION_DAYS"] = "1"
    script = ERASE_AND_START.format(folder=str(crash.folder / "team"))
    nightly = f"/session/{site.manage('shell', '-v0', '-c', script)}"
    assert [team.get(each.path).status_code for each in (old, child)] == [404, 404]
    assert [each.get()["status"] for each in children(live)] == ["completed", "waiting"]
    # A task session needs no parent.
    eventually(lambda: ok(team.get(nightly))["status"] == "completed")
    assert team.post(nightly, json={"message": "More"}).json()["error"]["code"] == "task_session"


def respond(request):
    if request.messages[-1]["role"] == "tool":
        return DONE
    below = {"You lead.": "clerk", "You file.": "checker"}.get(request.instructions)
    chance = random.Random(request.messages[-1]["text"])
    if below is None:
        return chance.choice([DONE, refund("race"), call("ask", question="Which?")])
    jobs = [call("task", subagent=below, prompt=str(chance.random())) for _ in range(2)]
    return calls(*jobs, chance.choice([refund("race"), call("lookup", order="race")]))


def test_changes_from_above_and_below_at_once_leave_every_family_in_order(own_site, tmp_path):
    """On PostgreSQL they come through two nodes, whose locks must not cross."""

    def meddle(seed):
        chance = random.Random(seed)
        chat, seen = chance.choice(agents).start(str(seed)), 0
        while (events := chat.events())[-1]["data"] != {"reason": "message"}:
            agent = chance.choice(agents)
            ids = [chat.id, *(e["data"].get("childSessionId") for e in events)]
            path = f"/session/{chance.choice([each for each in ids if each])}"
            if chance.random() < 0.1:
                erase = path != chat.path and chance.random() < 0.5
                answers = [agent.delete(path) if erase else agent.post(f"{path}/stop")]
            else:
                answers = [
                    agent.post(f"{chat.path}/{kind}s/{asked['callId']}", json=body)
                    for kind, body in DECISIONS.items()
                    for asked in data(events[seen:], f"{kind}.requested")
                ]
                seen = len(events)
            assert {answer.status_code for answer in answers} <= {200, 404, 409}
            time.sleep(chance.random() / 10)
        return settled(chat)

    with ScriptedModel(respond=respond) as model, ThreadPoolExecutor(6) as pool:
        nodes = [own_site(build_team(tmp_path, "team"), model.env)]
        if POSTGRES_URL:
            nodes.append(own_site(tmp_path, nodes[0].env))
        agents = [node.agent("team") for node in nodes]
        logs = list(pool.map(meddle, range(6)))

    assert {code for log in logs for code in field(log, "turn.failed", "code")} <= {"interrupted"}
    below = ok(agents[0].get("/sessions", params={"channel": "subagent", "limit": 200}))["sessions"]
    assert below and {each["status"] for each in below} <= {"completed", "failed"}
    for each in below:
        log = ok(agents[0].get(f"/session/{each['sessionId']}/events?format=json"))["events"]
        assert broken_rules(log) == []
    assert ok(agents[0].get("/approvals"))["approvals"] == []
    assert not any("Traceback" in node.server.log for node in nodes)
    if POSTGRES_URL:
        import psycopg

        with psycopg.connect(nodes[0].env["DATABASE_URL"]) as database:
            sql = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
            assert database.execute(sql).fetchone() == (0,)
