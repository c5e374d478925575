"""What may happen to an agent, or to its server, while one of its calls waits for a person."""

import shutil

import pytest

from agentserve.testing import call, say
from tests.servers import AGENTS, data, eventually, ok
from tests.sessions.scripted_agents import field, parked, settled

INVOICE = '''
from uuid import UUID, uuid4

from pydantic import Field

from agentserve import tool


@tool(needs_approval=True)
def invoice(cents: int = 99900, key: UUID = Field(default_factory=uuid4)) -> dict:
    """Send an invoice."""
    return {"cents": cents, "key": key}
'''
HOOK = """
import os
from pathlib import Path

from agentserve import hook


@hook("approval.resolved")
def decided(ctx, event):
    Path(os.environ["SHOP_DIR"], event.data.decision).touch()
"""
OVERDUE = """
from django.utils import timezone
from sessions.models import Approval
Approval.objects.filter(decision="").update(expires_at=timezone.now())
"""


@pytest.fixture(scope="module")
def site(make_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents")
    for slug in ("shop", "other"):
        shutil.copytree(AGENTS / "shop", folder / slug)
    (folder / "shop/agent/tools/invoice.py").write_text(INVOICE)
    (folder / "shop/agent/hooks").mkdir()
    (folder / "shop/agent/hooks/decided.py").write_text(HOOK)
    site = make_site(folder)
    yield site
    site.close()


def test_defaults_are_shown_and_run_as_shown_after_they_have_changed(site, model):
    model.add(call("invoice"), say("Sent."))
    chat = site.agent().start("Bill them")
    [call_id] = parked(chat)
    [shown] = field(chat.events(), "approval.requested", "input")
    assert shown["cents"] == 99900 and shown["key"]
    assert chat.get("/approvals")["approvals"][0]["input"] == shown

    site.kill()
    (site.path / "shop/agent/tools/invoice.py").write_text(INVOICE.replace("99900", "1"))
    site.start()
    ok(chat.decide(call_id, "approve"))
    assert field(settled(chat), "action.result", "output") == [shown]


def test_hooks_run_when_a_node_without_the_agent_expires_its_approval(site, model):
    model.add(call("invoice"), say("Nobody agreed."))
    chat = site.agent().start("Bill them")
    parked(chat)
    site.kill()
    site.run_python(OVERDUE)
    site.start(agents=["other"])
    site.kill()
    del site.flags["agents"]
    site.start()

    assert data(settled(chat), "approval.resolved")[0]["decision"] == "expire"
    eventually((site.folder / "expire").exists)
