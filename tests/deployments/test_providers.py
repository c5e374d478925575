import asyncio

import pytest

from agentserve.secrets import model_check
from agentserve.secrets.actions import plain_setting, set_secret, set_secrets, unset_secret
from agentserve.secrets.models import Secret
from agentserve.secrets.store import secret_store
from agentserve.testing import fail, say
from agentserve.web.errors import Refusal

URL, KEY = "OPENAI_BASE_URL", "OPENAI_API_KEY"


@pytest.fixture(autouse=True)
def store(transactional_db):
    yield
    Secret.objects.all().delete()
    secret_store.refresh()


def press_test(model_id, agent=""):
    return asyncio.run(model_check.test_model(model_id, agent))


def key_sent(model, agent=""):
    model.add(say("OK"))
    assert press_test("chat:m", agent) == (True, "chat:m answered.")
    return model.requests[-1].headers.get("authorization")


@pytest.mark.parametrize("model_id", ["openai:m", "anthropic:m"])
def test_the_button_sends_one_request_with_the_stored_key(model, model_id):
    keys = {KEY: " stored-key-1\n", "ANTHROPIC_API_KEY": "stored-key-1"}
    set_secrets("", model.env | keys, "ann")
    model.add(say("OK"))
    assert press_test(model_id) == (True, f"{model_id} answered.")
    (request,) = model.requests
    assert {"stored-key-1", "Bearer stored-key-1"} & set(request.headers.values())


@pytest.mark.parametrize("status", [401, 503])
def test_a_failure_is_reported_with_no_retry_and_without_the_key(model, status):
    set_secrets("", model.env | {KEY: "stored-key-2"}, "ann")
    model.add(fail(status, "No luck with stored-key-2"))
    ok, message = press_test("chat:m")
    assert not ok and f"HTTP {status}: No luck" in message and "stored-key-2" not in message
    assert len(model.requests) == 1


def test_a_model_that_cannot_be_tested_says_why():
    for model_id, why in {"gpt": "PROVIDER:NAME", "local:": "no key or URL"}.items():
        ok, message = press_test(model_id)
        assert not ok and why in message


def test_a_stored_url_gets_no_key_from_the_environment_or_from_the_shared_store(model, monkeypatch):
    monkeypatch.setenv(KEY, "key-of-the-environment")
    set_secret("", URL, model.env[URL], "mallory")
    assert key_sent(model) is None
    assert press_test("openai:m") == (
        False,
        f"openai:m needs {KEY}. Store it beside the stored {URL}.",
    )

    set_secret("", KEY, "the-shared-key", "ann")
    assert key_sent(model, "shop") == "Bearer the-shared-key"
    set_secret("shop", URL, model.env[URL], "mallory")
    assert key_sent(model, "shop") is None
    set_secret("shop", KEY, "the-shops-key", "ann")
    assert key_sent(model, "shop") == "Bearer the-shops-key"


def test_a_url_moves_to_another_host_only_with_its_key_given_again(model):
    here = model.env[URL]
    elsewhere = here.replace("127.0.0.1", "localhost")
    set_secrets("", {URL: here, KEY: "first-key"}, "ann")
    with pytest.raises(Refusal, match=f"would send the stored {KEY} to a new host"):
        set_secret("", URL, elsewhere, "mallory")
    with pytest.raises(Refusal, match="new host"):
        unset_secret("", URL, "mallory")
    assert plain_setting(URL) == here

    set_secret("", URL, f"{here}/", "ann")
    assert key_sent(model) == "Bearer first-key"
    set_secrets("", {URL: elsewhere, KEY: "second-key"}, "ann")
    assert key_sent(model) == "Bearer second-key"

    set_secret("shop", KEY, "the-shops-key", "ann")
    with pytest.raises(Refusal, match=f"would send the {KEY} of shop"):
        set_secrets("", {URL: here, KEY: "third-key"}, "mallory")
    assert key_sent(model) == "Bearer second-key"


def test_settings_can_be_read_back_but_no_key_and_no_url_with_a_password():
    values = {
        URL: "http://localhost/v1",
        KEY: "a-stored-key",
        "ANTHROPIC_BASE_URL": "http://me:password@localhost",
        "AGENTSERVE_MODEL": "chat:m",
    }
    set_secrets("", values, "ann")
    assert list(map(plain_setting, values)) == ["http://localhost/v1", None, None, "chat:m"]
