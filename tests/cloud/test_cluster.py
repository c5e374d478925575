"""A node that takes requests and a worker of the cloud pool, on one PostgreSQL database."""

import shutil

import psutil
import pytest

from agentserve.host.parent.launching.forking import ENTRY
from agentserve.testing import call, say
from tests.cloud.repositories import pid_at
from tests.servers import ok
from tests.sessions.scripted_agents import field, parked, replies, settled

pytestmark = pytest.mark.postgres


def test_a_cloud_turn_edits_a_checkout_on_a_separate_worker_and_parks_on_the_way(
    own_site, repositories, scripts
):
    env = repositories.env | scripts.model.env
    front = own_site(repositories.agents, env, turns=False)
    env |= {name: front.env[name] for name in ("DATABASE_URL", "SHOP_DIR")}
    scripts.plan(
        "apart",
        call("edit", path="app.py", old_text="price = 1", new_text="price = 2"),
        call("push", message="Raise the price"),
        call("work", gate="where"),
        say("Pushed."),
    )
    chat = front.agent("smith").start("apart", cloud=repositories.branch("apart"))
    assert "worker --pool cloud" in chat.wait_for("turn.progress")["text"]

    worker = own_site(repositories.agents, env, requests=False, pools=["cloud"])
    [call_id] = parked(chat)
    assert repositories.repo.git("show", "apart:app.py") == "price = 1"
    # The checkout must not depend on the cache that it was made from.
    shutil.rmtree(front.state_root / "cache/repos")
    ok(chat.decide(call_id, "approve"))
    tool = psutil.Process(pid_at(front, "where"))
    assert worker.server.pid in [each.pid for each in (tool, *tool.parents())]
    front.open_gate("where")
    events = settled(chat)

    assert replies(events) == ["Pushed."]
    assert field(events, "action.result", "output")[1] == repositories.repo.git(
        "rev-parse", "apart"
    )
    assert repositories.repo.git("show", "apart:app.py") == "price = 2"
    # The front has only the hosts that loaded its agents, and their guards.
    commands = [each.cmdline() for each in psutil.Process(front.server.pid).children()]
    assert [c for c in commands if c and c[0] != "/bin/sh" and str(ENTRY) not in c] == []
