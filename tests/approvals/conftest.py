import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.approvals.office import Office
from tests.connections.agents import write_agent
from tests.connections.http_servers import HttpMcpServer
from tests.connections.legacy_mcp_server import listed
from tests.sessions.scripted_agents import running_scripts

AGENTS = Path(__file__).parent / "agents"

IN_TOML = """
url = "{url}"
needs_approval = "writes"
approval_policy = {{ count = 2 }}

[approvals."{entry}"]
when = "cents > 100"
groups = ["finance"]
editable = ["cents"]
describe = "Refund {{cents}}."
"""
IN_PYTHON = """
from agentserve import Approval, Connection

policy = Approval(
    when=lambda ctx, input: input["cents"] > 100,
    groups=["finance"],
    editable=["cents"],
    describe=lambda ctx, input: f"Refund {{input['cents']}}.",
)
connection = Connection(url="{url}", advertise_tools=False, approvals={{"refund": policy}})
"""


@pytest.fixture(scope="package")
def billing():
    fields = {"order": {"type": "string"}, "cents": {"type": "integer"}}
    refund = listed("refund", schema={"type": "object", "properties": fields})
    with HttpMcpServer() as server:
        server.desk.tools = [refund, listed("purge"), listed("find", True)]
        yield server


@pytest.fixture(scope="package")
def office(make_site, billing, tmp_path_factory):
    agents = shutil.copytree(AGENTS, tmp_path_factory.mktemp("approvals") / "agents")
    connections = {
        f"mcp_connections/{name}.toml": IN_TOML.format(url=billing.url, entry=entry)
        for name, entry in (("billing", "ref*"), ("typo", "refnd"))
    }
    write_agent(agents / "listed", files=connections)
    write_agent(agents / "searched", billing=IN_PYTHON.format(url=billing.url))
    with running_scripts() as scripts, closing(make_site(agents, scripts.model.env)) as site:
        yield Office(site, scripts)
