"""One SIGTERM that finds sessions in every kind of step."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from agentserve.testing import call, calls, say
from tests.servers import data, eventually, ok
from tests.sessions.scripted_agents import field, replies, settled, statuses

DONE = say("Done.")
SCRIPTS = {
    "reply": [say("Half of it", hold=threading.Event()), DONE],
    "quick": [calls(call("slow_write", gate="quick"), call("note", text="next")), DONE, DONE],
    "slow": [call("slow_write", gate="slow"), DONE],
    "thread": [call("blocking_write", gate="thread"), DONE],
    "read": [call("tidy", gate="read"), DONE],
}


@pytest.fixture(scope="module")
def shutdown(own_variants_site, scripts):
    site = own_variants_site(shutdown_grace_seconds=3)
    agent = site.agent()
    chats = {name: scripts.start(agent, f"term {name}", *steps) for name, steps in SCRIPTS.items()}
    chats["reply"].wait_for("message.appended")
    chats["quick"].send("Later", whenBusy="queue")
    with ThreadPoolExecutor() as pool:
        direct = pool.submit(agent.call, "slow_write", {"gate": "direct"})
        eventually(lambda: all(map(site.ledger, ("quick", "slow", "thread", "read", "direct"))))
        site.server.process.terminate()
        assert scripts.requests("term reply")[0].abandoned.wait(30)
        site.open_gate("quick")
        site.open_gate("direct")
        status = site.server.process.wait(30)
    site.stop()
    ledger, log = site.ledger(), site.server.log
    asked = [len(scripts.requests(f"term {name}")) for name in SCRIPTS]
    site.open_gate("read")
    site.start()
    after = {name: settled(chat) for name, chat in chats.items()}
    return SimpleNamespace(
        site=site, status=status, log=log, ledger=ledger, asked=asked, direct=direct, after=after
    )


def test_the_server_exits_cleanly_though_a_thread_is_blocked(shutdown):
    assert shutdown.status == 0
    assert "Traceback" not in shutdown.log


def test_nothing_new_starts_during_the_grace_period(shutdown):
    assert "next" not in [run["about"] for run in shutdown.ledger]
    assert shutdown.asked == [1] * len(SCRIPTS)


def test_a_tool_that_finishes_in_time_keeps_its_result_and_the_turn_goes_on_later(shutdown):
    events = shutdown.after["quick"]
    assert (statuses(events), replies(events)) == (["completed"] * 2, ["Done."] * 2)
    assert field(events, "turn.resumed", "reason") == ["shutdown"]
    assert len(shutdown.site.ledger("quick")) == len(shutdown.site.ledger("next")) == 1


def test_a_direct_call_that_finishes_in_time_is_answered(shutdown):
    assert ok(shutdown.direct.result())["result"] == "direct"


@pytest.mark.parametrize("name", ["slow", "thread"])
def test_a_write_that_outlasts_the_grace_period_ends_as_unknown(shutdown, name):
    assert statuses(shutdown.after[name]) == ["unknown"]
    assert len(shutdown.site.ledger(name)) == 1


def test_a_read_that_outlasts_it_cleans_up_and_runs_again(shutdown):
    assert [run["tool"] for run in shutdown.site.ledger("read")] == ["tidy", "tidied"] * 2
    assert statuses(shutdown.after["read"]) == ["completed"]


def test_a_reply_is_given_up_at_once_and_asked_for_again(shutdown):
    events = shutdown.after["reply"]
    assert len(data(events, "message.discarded")) == 1
    assert (field(events, "turn.resumed", "reason"), replies(events)) == (["shutdown"], ["Done."])
