"""A whole turn on a real server, with a model that pydantic-ai speaks for."""

import json

import pytest

from agentserve.testing import call, calls, say
from tests.providers.contract.stand_in import StandIn
from tests.providers.contract.vendors import VENDORS
from tests.servers import data

TOOL = '''
from pydantic import BaseModel

from agentserve import tool


class Parcel(BaseModel):
    id: int
    note: str | None = None


@tool(needs_approval=True)
def resend(parcel: Parcel) -> str:
    """Send a parcel again."""
    return f"Parcel {parcel.id} is on its way."
'''


@pytest.fixture(scope="module")
def hosts(make_site, tmp_path_factory):
    root = tmp_path_factory.mktemp("agents")
    with StandIn() as aws, StandIn() as google:
        hosts = {"bedrock": aws, "gemini": google}
        for slug, host in hosts.items():
            host.become(VENDORS[slug])
            (folder := root / slug / "agent").joinpath("tools").mkdir(parents=True)
            (folder / "instructions.md").write_text("Help.")
            (folder / "tools/resend.py").write_text(TOOL)
            settings = f'model = "{host.vendor.model}"\nlimits.usd_per_session = 0.1'
            (folder / "agent.toml").write_text(settings)
        (local := root / "offline/agent").mkdir(parents=True)
        (local / "instructions.md").write_text("Help.")
        (local / "agent.toml").write_text('model = "local:"')
        site = make_site(root, aws.env | google.env)
        yield site, hosts
        site.close()
        for host in hosts.values():
            host.shutdown()


@pytest.mark.parametrize("slug", ["bedrock", "gemini"])
def test_signed_reasoning_outlasts_an_approval_and_the_turn_is_priced(hosts, slug):
    site, host = hosts[0], hosts[1][slug]
    host.add(calls(call("resend", parcel={"id": 7}), reasoning="It broke."), say("It is sent."))
    chat = site.agent(slug).start("My parcel broke.")
    (asked,) = data(chat.settle(), "approval.requested")
    chat.decide(asked["callId"], "approve")
    chat.wait_for("turn.completed")

    replies = data(chat.events(), "message.completed")
    assert replies[-1]["text"] == "It is sent." and all(each["costUsd"] > 0 for each in replies)
    sent = json.dumps(host.requests[-1].body)
    assert "c2lnbmVk" in sent and "Parcel 7 is on its way." in sent
    assert (host.refusals, len(host.requests)) == ([], 2)


def test_the_playground_names_the_model_behind_a_bare_local(hosts):
    page = (
        hosts[0].agent("offline").get(f"{hosts[0].url}/offline/playground", follow_redirects=True)
    )
    assert "<code>local:HuggingFaceTB/SmolLM3-3B</code>" in page.text
