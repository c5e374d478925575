"""What one node knows of another's hosts, and of the agents that do not load there."""

import re

import pytest

from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.deployments.operator import INSTRUCTIONS, packed
from tests.host.failures.lab import Lab, build_agents
from tests.servers import data, eventually, ok

pytestmark = pytest.mark.postgres


def test_a_workers_load_failure_reaches_sessions_and_its_hosts_reach_the_page(
    own_site, scripts, tmp_path
):
    agents = build_agents(tmp_path, "fragile")
    front = own_site(agents, {"AGENTSERVE_MODEL": "openai:gpt-4o"})
    front.run_python(ADD_USERS)
    token = front.create_token("deployer", "deploy", "chat")
    api, thrifty = front.agent("", token), front.agent("thrifty", token)
    # The worker's default model has no price, so this limit does not load there.
    files = INSTRUCTIONS | {"agent/agent.toml": "limits.usd_per_session = 1"}
    ok(api.post("/deployments/thrifty/upload", content=packed(files)))
    eventually(lambda: ok(api.get("/deployments/thrifty"))["status"] == "live", 90)
    front.stop()
    front.start(turns=False)

    earlier = thrifty.start("Sent before the worker came")
    worker = own_site(agents, {"DATABASE_URL": front.env["DATABASE_URL"]})
    told = earlier.wait_for("turn.progress", 2)["text"]
    assert re.match("The turn waits. thrifty does not load on the node .*price is unknown", told)
    later = thrifty.start("Sent after it")
    assert [each["text"] for each in data(later.events(), "turn.progress")] == [told]

    lab = Lab(front, scripts, log_in_as(front, "root"))
    assert "It does not load on this node" in lab.page("thrifty")
    Lab(worker, scripts).call("fragile", "write", "crash now")
    eventually(lambda: "Segmentation fault" in lab.page("fragile"))
    assert re.findall(r"Restarts (\d)", lab.page("fragile")) == ["0", "1"]
