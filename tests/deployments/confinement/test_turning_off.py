"""Who may run code unconfined, and what happens where bubblewrap does not work."""

import os

import pytest

from tests.deployments.operator import INSTRUCTIONS, Operator, failure, live, packed, tool
from tests.servers import error_of, eventually, ok

pytestmark = pytest.mark.sandbox

SEES = tool("sees", "'SERVERS_OWN' in os.environ", "import os")
SUBAGENT = {
    "agent/subagents/free/instructions.md": "Help.\n",
    "agent/subagents/free/agent.toml": 'description = "Helps."\nsandbox = false\n',
}
SENDER = """
from agentserve import Channel

channel = Channel()

@channel.post("/knock")
async def knock(ctx):
    try:
        await ctx.send("Hello", workspace_dir="/usr")
    except Exception as error:
        return {"refused": str(error)}
"""


def test_turning_it_off_and_deploying_while_it_is_off_take_a_right_and_are_audited(operator):
    path, forbidden = "/deployments/opener", (403, "forbidden")
    assert live(operator.upload("opener", SEES))["confinement"] == "on"
    assert error_of(operator.api.put(f"{path}/confinement", json={"enabled": False})) == forbidden
    assert error_of(operator.api.post(f"{path}/redeploy", params={"confined": False})) == forbidden

    assert not ok(operator.trusted.put(f"{path}/confinement", json={"enabled": False}))["confined"]
    assert operator.call("opener", "sees") is False
    assert error_of(operator.api.post(f"{path}/redeploy")) == forbidden
    number = ok(operator.trusted.post(f"{path}/redeploy"))["generation"]
    assert live(operator.outcome("opener", number))["confinement"] == "off"
    assert operator.call("opener", "sees") is True

    live(operator.deploy("opener", "redeploy", params={"confined": True}))
    assert operator.call("opener", "sees") is False
    assert error_of(operator.api.post(f"{path}/rollback")) == forbidden
    entries = ok(operator.api.get("/audit", params={"agent": "opener"}))["entries"]
    changes = [(e["action"], e["actor"]) for e in entries if e["action"].startswith("confinement")]
    assert changes == [("confinement.on", "token:ops#1"), ("confinement.off", "token:root#2")]


def test_the_options_that_reach_round_it_fail_a_confined_build(operator, tmp_path):
    cloud = f'runtime = "cloud"\ncloud = {{ repos = ["{tmp_path}"] }}\n'
    first = {"agent/agent.toml": f'cwd = "{tmp_path}"\n{cloud}'} | SUBAGENT
    second = {"agent/agent.toml": f'workspace_dir = "{tmp_path}"\n'}

    errors = " ".join(failure(operator.upload("rounder", files)) for files in (first, second))

    for setting in ("cwd", "workspace_dir", "sandbox=False", f"the repository {tmp_path}"):
        assert f"{setting} reaches outside the agent's confinement" in errors
    source, off = packed(INSTRUCTIONS | second | SUBAGENT), {"confined": False}
    sent = ok(operator.trusted.post("/deployments/rounder/upload", content=source, params=off))
    live(operator.outcome("rounder", sent["generation"]))


def test_a_confined_handler_cannot_choose_a_workspace_dir(operator):
    live(operator.upload("sender", {"agent/channels/door.py": SENDER}))

    answer = operator.agent("sender").post("/channels/door/knock")

    assert "workspace_dir reaches outside the agent's confinement" in answer.text


def test_without_bubblewrap_agents_deploy_unconfined_until_it_has_once_worked(make_site, tmp_path):
    broken = tmp_path / "bin/bwrap"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho no namespaces here >&2; exit 1\n")
    broken.chmod(0o755)
    env = {"PATH": f"{broken.parent}:{os.environ['PATH']}", "SERVERS_OWN": "only-the-server-knows"}
    operator = Operator(make_site, tmp_path, env)
    try:
        generation = live(operator.upload("plain", SEES))
        assert generation["confinement"] == "unavailable"
        assert "Not confined: bubblewrap does not work" in generation["log"]
        assert operator.call("plain", "sees") is True

        # As if another node, on which it works, had built the generation.
        operator.site.stop()
        operator.site.run_python(
            "from agentserve.deployments.models import Generation\n"
            "Generation.objects.update(confinement='on')"
        )
        operator.site.start()
        assert "no namespaces here" in eventually(lambda: operator.state("plain")["problem"])
        number = operator.send("other", "upload", content=packed(INSTRUCTIONS))
        assert "no namespaces here" in failure(operator.outcome("other", number))
    finally:
        operator.site.close()
