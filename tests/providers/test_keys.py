"""A key goes only to the host that it was given for."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentserve import Model
from agentserve.loader import load
from agentserve.masking.maskers import mask
from agentserve.testing import ScriptedModel, fail, say
from tests.providers.conversation import Conversation

PREFIXES = {"chat": "OPENAI", "openai": "OPENAI", "anthropic": "ANTHROPIC"}


@pytest.fixture
def other():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def agent(running_client, scripted, tmp_path, monkeypatch):
    """Load an agent on a server whose own keys are for `scripted`, and start a conversation."""
    for name, value in scripted.env.items():
        monkeypatch.setenv(name, "the-servers-key" if name.endswith("KEY") else value)

    def start(model, dotenv="", stored=None):
        (tmp_path / "agent").mkdir(exist_ok=True)
        (tmp_path / "agent/instructions.md").write_text("Help.")
        (tmp_path / "agent/agent.toml").write_text(f"model = {model}")
        (tmp_path / ".env").write_text(dotenv)
        project = load(tmp_path, "desk", stored)
        return Conversation(*running_client, project.model, project.env)

    return start


def key_sent(conversation, server):
    server.add(say("Hi"))
    conversation.send()
    headers = server.requests[-1].headers
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_models_own_host_gets_only_the_key_that_it_names(agent, scripted, other, prefix):
    at = f'id = "{prefix}:m", base_url = "{other.url}/v1"'
    assert key_sent(agent(f"{{{at}}}"), other) == ""
    named = agent(f'{{{at}, api_key = "THEIR_KEY"}}', "THEIR_KEY=their-own-key")
    assert key_sent(named, other) == "their-own-key"
    assert mask("their-own-key") == "[secret THEIR_KEY]"
    same_host = agent(f'{{id = "{prefix}:m", base_url = "{scripted.url}/v1"}}')
    assert key_sent(same_host, scripted) == "the-servers-key"


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_url_in_dotenv_gets_only_the_key_beside_it(agent, other, monkeypatch, prefix, stored):
    key, url = f"{PREFIXES[prefix]}_API_KEY", f"{PREFIXES[prefix]}_BASE_URL"
    monkeypatch.delenv(url)
    secrets, dotenv = {key: "the-stored-key"} if stored else None, f"{url}={other.url}/v1\n"

    alone = agent(f'"{prefix}:m"', dotenv, secrets)
    if prefix == "chat":
        assert key_sent(alone, other) == ""
    else:
        assert f"Set {key} in the same place as {url}" in str(alone.error())
    both = agent(f'"{prefix}:m"', f"{dotenv}{key}=the-agents-key", secrets)
    assert key_sent(both, other) == "the-agents-key"


def test_a_fallback_elsewhere_gets_no_key_and_its_refusal_says_why(agent, scripted, other):
    scripted.add(fail(400))
    other.add(fail(401))
    fallback = f'{{id = "chat:m", base_url = "{other.url}/v1"}}'
    message = str(agent(f'{{id = "openai:m", fallback = [{fallback}]}}').error())

    assert "authorization" not in other.requests[0].headers
    assert f"OPENAI_API_KEY is for {scripted.url}" in message and "api_key=" in message


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"])
def test_naming_a_providers_key_does_not_move_it(agent, other, name):
    error = agent(f'{{id = "chat:m", base_url = "{other.url}/v1", api_key = "{name}"}}').error()
    assert (error.code, other.requests) == ("model_auth", [])


def test_a_named_key_follows_the_servers_url_but_not_a_stored_one(agent, scripted, other):
    model, stored = '{id = "openai:m", api_key = "TEAM_KEY"}', {"TEAM_KEY": "the-teams-key"}
    assert "needs TEAM_KEY" in str(agent(model).error())
    conversation = agent(model, stored=stored)
    assert key_sent(conversation, scripted) == "the-teams-key"

    stored["OPENAI_BASE_URL"] = f"{other.url}/v1"
    assert "give the model a base_url" in str(conversation.error())
    assert other.requests == []


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_redirect_is_not_followed(talk, other, prefix):
    class Moved(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(307)
            self.send_header("location", other.url + self.path)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Moved) as moved:
        threading.Thread(target=moved.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{moved.server_port}"
        error = talk(Model(f"{prefix}:m", base_url=url, api_key="KEY"), {"KEY": "a-key"}).error()
    assert "307" in str(error) and other.requests == []


def test_a_key_given_in_place_of_its_name_is_refused_and_not_repeated():
    with pytest.raises(ValueError, match="not the key itself") as caught:
        Model("chat:m", api_key="gsk_4f9aQ2")
    assert "4f9aQ2" not in str(caught.value)
