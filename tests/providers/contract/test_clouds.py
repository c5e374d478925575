"""A cloud's credentials come from its vendor's library, and go only where the server says."""

import json
import os
import sys

import pytest

from agentserve import Model
from agentserve.hosted_providers import BY_PREFIX
from agentserve.providers import keys
from agentserve.providers.clouds import credentials
from agentserve.providers.types import ModelError
from agentserve.sdk.environment import Environment
from agentserve.testing import fail, say
from tests.providers.contract.stand_in import AWS_KEY_ID, AZURE_TOKEN
from tests.providers.contract.vendors import KEY

AZURE = "https://shop.openai.azure.com"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": AWS_KEY_ID, "AWS_SECRET_ACCESS_KEY": "a-made-up-secret"}


def only(*names):
    return pytest.mark.parametrize("host", names, indirect=True)


def without_key(host):
    return {name: value for name, value in host.env.items() if value != KEY}


@pytest.mark.parametrize(
    ("prefix", "env", "url"),
    [
        ("azure", {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/"}, f"{AZURE}/openai/v1"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": f"{AZURE}/openai/v1/"}, f"{AZURE}/openai/v1"),
        ("bedrock", {"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "us-east-1"}, BEDROCK),
        ("bedrock", {"AWS_DEFAULT_REGION": "eu-west-1"}, BEDROCK),
        ("vertex", {}, "https://aiplatform.googleapis.com"),
        ("vertex", {"GOOGLE_CLOUD_LOCATION": "eu"}, "https://aiplatform.eu.rep.googleapis.com"),
        (
            "vertex",
            {"GOOGLE_CLOUD_LOCATION": "us-east5"},
            "https://us-east5-aiplatform.googleapis.com",
        ),
    ],
)
def test_the_address_follows_from_the_settings_and_may_have_the_credentials(prefix, env, url):
    model = Model(f"{prefix}:m")
    assert keys.base_url(model, env) == url
    assert keys.key_for(model, Environment(stored=env)).from_cloud


@pytest.mark.parametrize(
    ("prefix", "env", "why"),
    [
        ("azure", {}, "needs AZURE_OPENAI_ENDPOINT"),
        ("bedrock", {}, "needs AWS_REGION"),
        ("bedrock", {"AWS_REGION": "host.invalid/"}, "must look like us-east-1"),
        ("vertex", {"GOOGLE_CLOUD_LOCATION": "host.invalid/"}, "must look like global"),
    ],
)
def test_a_missing_or_malformed_setting_is_named(prefix, env, why):
    with pytest.raises(ModelError, match=why):
        keys.base_url(Model(f"{prefix}:m"), env)


@pytest.mark.parametrize(
    "model",
    [
        Model("azure:m", base_url=f"{AZURE}/openai/v1/files"),
        Model("vertex:m", base_url="https://aiplatform.googleapis.com/v1?"),
        Model("vertex:claude/../../m"),
    ],
)
def test_the_credentials_reach_no_other_part_of_the_clouds_api(model):
    with pytest.raises(ModelError, match="credentials are not sent"):
        keys.key_for(model, {})


@pytest.mark.parametrize(
    ("prefix", "servers", "own", "refusal"),
    [
        ("azure", {"AZURE_OPENAI_ENDPOINT": AZURE}, {}, None),
        ("bedrock", {"AWS_DEFAULT_REGION": "eu-west-1"}, {}, None),
        ("vertex", {"GOOGLE_CLOUD_PROJECT": "shop"}, {}, None),
        ("bedrock", {}, {"AWS_REGION": "eu-west-1", **AWS_KEYS}, None),
        ("azure", {}, {"AZURE_OPENAI_ENDPOINT": AZURE}, "has no AZURE_OPENAI_ENDPOINT"),
        ("bedrock", AWS_KEYS, {"AWS_REGION": "eu-west-1"}, "has no AWS_REGION"),
        ("vertex", {}, {"GOOGLE_CLOUD_PROJECT": "shop"}, "has no GOOGLE_CLOUD_PROJECT"),
        ("vertex", {"GOOGLE_CLOUD_PROJECT": "shop"}, {"GOOGLE_CLOUD_PROJECT": "hr"}, "another"),
        (
            "azure",
            {"AZURE_OPENAI_ENDPOINT": AZURE},
            {"AZURE_OPENAI_ENDPOINT": "https://hr.openai.azure.com"},
            f"they are for {AZURE}",
        ),
    ],
)
def test_a_confined_agent_has_the_credentials_only_where_the_server_set_that_cloud_up(
    prefix, servers, own, refusal
):
    model, env = Model(f"{prefix}:m"), Environment(stored=own, withheld=servers)
    if refusal:
        with pytest.raises(ModelError, match=refusal):
            keys.key_for(model, env)
    else:
        assert keys.key_for(model, env).from_cloud


@only("azure", "bedrock", "vertex-claude", "vertex-gemini", "gemini")
def test_a_host_that_only_the_agent_names_gets_nothing_of_the_servers(
    host, conversation, monkeypatch
):
    provider = BY_PREFIX[host.vendor.prefix]
    servers = {provider.key_name: KEY, "GOOGLE_API_KEY": KEY, **AWS_KEYS}
    for name, value in servers.items():
        monkeypatch.setenv(name, value)
    place = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop"}
    conversation.env = Environment(process=servers | place, files={provider.url_name: host.url})
    assert (conversation.error().code, host.requests) == ("model_auth", [])

    conversation.model = Model(host.vendor.model, base_url=host.url)
    assert f"{provider.key_name} is for" in str(conversation.error())
    (request,) = host.requests
    assert "authorization" not in request.headers and KEY not in json.dumps(request.headers)


@only("bedrock")
def test_boto3_signs_for_the_region_with_an_access_key_from_dotenv(host, conversation):
    conversation.env = Environment(process=without_key(host), files=AWS_KEYS)
    host.add(say("Hi"))
    conversation.send()
    assert "/eu-west-1/bedrock/aws4_request" in host.requests[0].headers["authorization"]


@only("bedrock")
def test_boto3_finds_the_servers_profile_and_its_lack_is_explained(
    host, conversation, monkeypatch, tmp_path
):
    conversation.env = without_key(host)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))
    error = conversation.error()
    assert error.code == "model_auth" and "or set AWS_BEARER_TOKEN_BEDROCK" in str(error)

    file.write_text("[default]\n" + "".join(f"{k.lower()}={v}\n" for k, v in AWS_KEYS.items()))
    host.add(say("Hi"))
    assert conversation.send().text == "Hi"


@only("azure")
def test_azure_identity_gives_a_token_and_its_lack_is_explained(
    host, conversation, monkeypatch, tmp_path, request
):
    request.addfinalizer(credentials._azure_tokens.cache_clear)
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    (az := tmp_path / "az").write_text("#!/bin/sh\necho 'Please run az login' >&2\nexit 1\n")
    az.chmod(0o755)
    conversation.env = without_key(host)
    error = conversation.error()
    assert error.code == "model_auth" and "or set AZURE_OPENAI_API_KEY" in str(error)

    token = json.dumps({"accessToken": AZURE_TOKEN, "expires_on": 2**32})
    az.write_text(f"#!/bin/sh\necho \"$@\" >> {tmp_path}/asked\necho '{token}'\n")
    host.add(say("Hi"), say("Hi"))
    assert [conversation.send().text for _ in range(2)] == ["Hi", "Hi"]
    assert (tmp_path / "asked").read_text().count("https://ai.azure.com") == 1


@only("vertex-gemini")
def test_vertex_takes_a_key_in_place_of_credentials(host, conversation):
    conversation.env |= {"VERTEX_API_KEY": KEY, "GOOGLE_CLOUD_PROJECT": "shop"}
    host.add(say("Hi"))
    conversation.send()
    assert "authorization" not in host.requests[0].headers


@only("gemini")
def test_a_wrong_gemini_key_is_told_from_a_bad_request_though_both_are_a_400(host, conversation):
    host.add(fail(401, "API key not valid."))
    assert str(conversation.error()).endswith("HTTP 400: API key not valid. Check GEMINI_API_KEY.")


@only("bedrock", "gemini")
def test_a_param_that_the_library_would_ignore_is_refused(host, conversation):
    conversation.model = Model(host.vendor.model, params={"maxTokens": 5})
    assert "did you mean 'max_tokens'" in str(conversation.error())


@only("azure")
def test_a_missing_extra_is_named(host, conversation, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.core.exceptions", None)
    conversation.env = without_key(host)
    assert "pip install '.[azure]'" in str(conversation.error())
