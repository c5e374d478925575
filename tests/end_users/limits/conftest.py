"""A server of their own, because a budget that one test uses up is gone for every other."""

from contextlib import closing

import pytest

from agentserve.testing import ScriptedModel
from tests.console.admin.staff import ADD_USERS, log_in_as

# An output token costs a thousandth of a cent, so no reply costs more than a dollar.
PRICED = (
    'model = {id = "anthropic:m", price = {input = 0, output = 10}, params = {max_tokens = 100000}}'
)
AGENTS = {
    "capped": ["limits.usd_per_month = 2"],
    "roomy": ["limits.usd_per_month = 3.5"],
    "crowded": ["limits.usd_per_month = 5.5"],
    "prompted": ['tools = ["ls"]', "limits.usd_per_month = 100"],
    "warned": ["limits.usd_per_month = 1"],
    "paced": ['tools = ["ask"]', "limits.turns_per_user_minute = 3"],
    "daily": ['tools = ["ask", "ls", "task"]', "limits.usd_per_user_day = 1"],
    "daily/agent/subagents/clerk": ['description = "Files."'],
    "middle": ["limits.usd_per_month = 100"],
    "expert": ["limits.usd_per_month = 100"],
    "public": ["users.visitors = true", "limits.usd_all_visitors_day = 1"],
}
PEERS = {"daily": "middle", "middle": "expert"}


def costing(usd):
    return {"input_tokens": 1, "output_tokens": round(usd * 100_000)}


def refusal(response):
    """The code of a 429, the limit that it names, and its `Retry-After`."""
    assert response.status_code == 429, response.text
    error = response.json()["error"]
    return error["code"], error["details"]["limit"], int(response.headers["Retry-After"])


def start(agent, message="Hello", **headers):
    return agent.post("/session", json={"message": message}, headers=headers)


@pytest.fixture(scope="package")
def provider():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(provider):
    yield provider
    provider.verify()
    provider.reset()
    provider.respond = None


@pytest.fixture(scope="package")
def limited_site(make_site, provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, lines in AGENTS.items():
        (path := folder / (name if "/" in name else f"{name}/agent")).mkdir(parents=True)
        (path / "instructions.md").write_text("Help.")
        priced = PRICED.replace("input = 0", "input = 1") if name == "prompted" else PRICED
        (path / "agent.toml").write_text("\n".join([priced, *lines]))
    for name, peer in PEERS.items():
        (path := folder / name / "agent/mcp_connections").mkdir()
        (path / "peer.toml").write_text(f'agent = "{peer}"')
    with closing(make_site(folder, provider.env)) as site:
        site.run_python(ADD_USERS)
        yield site


@pytest.fixture(scope="package")
def user_of(limited_site):
    """Makes a client for a user of an agent, on this node or another."""
    token = limited_site.create_token("backend", "chat", "users")

    def client(slug, user_id, node=limited_site):
        return node.agent(slug, token, **{"X-Agent-User": user_id})

    return client


@pytest.fixture(scope="package")
def viewer(limited_site):
    return log_in_as(limited_site, "viewer")
