"""A confined agent gets the stored secrets that it declares, and nothing of the environment."""

import pytest

from agentserve.testing import ScriptedModel, say
from tests.deployments.confinement.conftest import SERVERS_OWN
from tests.deployments.operator import failure, live, tool
from tests.deployments.traffic import reply
from tests.servers import data, ok

pytestmark = pytest.mark.sandbox

DECLARED = 'secrets = ["SERVERS_OWN"]\n'
HEADER = '{ "X-Key" = "${SERVERS_OWN}" }'
SIGNED = """
from agentserve import Channel, bearer_auth

channel = Channel(auth=bearer_auth("SERVERS_OWN"))

@channel.post("/knock")
async def knock(ctx):
    return {}
"""
GITHUB = """
from agentserve import GitHubChannel

channel = GitHubChannel(api_url={url!r}, secret="SERVERS_OWN", poll=False)

@channel.on_issue()
async def opened(ctx, event):
    pass
"""


@pytest.mark.parametrize(
    "files",
    [
        {"agent/agent.toml": DECLARED},
        {"agent/agent.toml": DECLARED, ".env": "SERVERS_OWN=${SERVERS_OWN}\n"},
        {"agent/channels/door.py": SIGNED},
        {"agent/agent.toml": '[model]\nid = "chat:x"\napi_key = "SERVERS_OWN"\nbase_url = "URL"'},
    ],
    ids=["secrets", "dotenv", "channel", "model"],
)
def test_a_variable_of_the_server_does_not_count_as_a_declared_secret(operator, hosts, files):
    files = {name: text.replace("URL", hosts.unlisted.url) for name, text in files.items()}

    assert "have no value: SERVERS_OWN" in failure(operator.upload("asker", files))


def test_a_secret_that_is_unset_later_does_not_fall_back_to_the_environment(operator, hosts):
    connection = f'url = "{hosts.web.url}/mcp"\nheaders = {HEADER}\n'
    files = {
        "agent/agent.toml": DECLARED,
        "agent/host_connections/remote.toml": connection,
        "agent/channels/door.py": SIGNED,
        **tool("start", "ctx.secrets.get('SERVERS_OWN', 'unset')[:6]"),
        **tool("ask", "ctx.sync.mcp.tools('remote')"),
    }
    failure(operator.upload("holder", files))
    operator.set_secret("holder", "SERVERS_OWN", "stored-for-holder")
    live(operator.deploy("holder", "redeploy"))
    assert operator.call("holder", "start") == "stored"

    ok(operator.api.delete("/agents/holder/secrets/SERVERS_OWN"))

    assert operator.call("holder", "start") == "unset"
    agent = operator.site.agent("holder", operator.own_token)
    assert "SERVERS_OWN is not set" in str(ok(agent.call("ask"))["result"])
    guess = operator.site.agent("holder", SERVERS_OWN["SERVERS_OWN"])
    assert guess.post("/channels/door/knock").is_error
    assert SERVERS_OWN["SERVERS_OWN"] not in "".join(map(str, hosts.web.requests))


def test_the_providers_key_goes_to_the_provider_and_to_no_other_host(operator, model):
    named = '[model]\nid = "chat:scripted"\napi_key = "OPENAI_API_KEY"\n'
    live(operator.upload("chatter", {"agent/agent.toml": named}))
    model.add(say("Hello!"))
    assert reply(operator.agent("chatter").start("Hi")) == "Hello!"

    with ScriptedModel() as other:
        elsewhere = f'{named}base_url = "{other.env["OPENAI_BASE_URL"]}"\n'
        live(operator.upload("chatter", {"agent/agent.toml": elsewhere}))
        [failed] = data(operator.agent("chatter").start("Hi").settle(), "turn.failed")
        assert failed["code"] == "model_auth" and not other.requests


def test_the_server_calls_github_for_the_agent_and_keeps_its_token(operator):
    files = tool("ask", "sorted(ctx.sync.github.get('/user'))")
    live(operator.upload("caller", files | tool("take", "list(ctx.sync.github.token())")))

    taken = ok(operator.site.agent("caller", operator.own_token).call("take"))

    assert "login" in operator.call("caller", "ask")
    assert taken["isError"] and "not given the server's GitHub token" in str(taken["result"])


def test_the_servers_github_token_does_not_go_to_an_agents_own_api_url(operator, hosts):
    files = {"agent/channels/hub.py": GITHUB.format(url=hosts.web.url)}
    live(operator.upload("hubber", files | tool("ask", "ctx.sync.github.get('/user')")))

    answer = ok(operator.site.agent("hubber", operator.own_token).call("ask"))

    assert "no GitHub credentials" in str(answer["result"])
    assert SERVERS_OWN["GITHUB_TOKEN"] not in "".join(map(str, hosts.web.requests))
