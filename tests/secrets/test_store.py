"""Storing secrets and rotating their key, with no server."""

import stat

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from pydantic import SecretStr

from agentserve.access.models import AuditEntry
from agentserve.config import get_config
from agentserve.deployments.models import Deployment
from agentserve.masking.maskers import mask
from agentserve.secrets import encryption
from agentserve.secrets.actions import (
    MAX_VALUE_CHARS,
    list_secrets,
    set_secret,
    set_secrets,
    unset_secret,
)
from agentserve.secrets.models import Secret
from agentserve.secrets.store import secret_store
from agentserve.web.errors import Refusal


@pytest.fixture
def store(transactional_db):
    keys_file = get_config().state / encryption.KEYS_FILE
    yield keys_file
    keys_file.unlink(missing_ok=True)
    Secret.objects.all().delete()
    secret_store.refresh()


def test_a_change_holds_at_once_is_audited_and_the_old_value_stays_masked(store):
    seen = secret_store.for_agent("later")
    set_secret("", "KEY", "value-for-all", "ann")
    set_secret("later", "KEY", "value-number-1", "ann")
    set_secret("later", "KEY", "value-number-2", "bob")
    assert (seen["KEY"], secret_store.for_agent("other")["KEY"]) == (
        "value-number-2",
        "value-for-all",
    )
    assert [(row.agent, row.updated_by) for row in list_secrets()] == [
        ("", "ann"),
        ("later", "bob"),
    ]
    assert [row.agent for row in list_secrets("")] == [""]
    unset_secret("later", "KEY", "bob")
    assert seen["KEY"] == "value-for-all"
    assert mask("value-number-1 value-number-2") == "[secret KEY] [secret KEY]"
    trail = AuditEntry.objects.order_by("id").values_list("actor", "action", "agent", "detail")
    assert list(trail)[2:] == [
        ("bob", "secret.set", "later", {"name": "KEY"}),
        ("bob", "secret.unset", "later", {"name": "KEY"}),
    ]


def test_bad_input_is_refused_without_being_quoted_and_changes_nothing(store):
    for agent, name, value, code, why in [
        ("shop", "KEY=hush", "hush", "invalid_request", "letters, digits"),
        ("shop", "K" * 201, "hush", "invalid_request", "up to 200"),
        ("../shop", "KEY", "hush", "invalid_request", "slug"),
        ("shop", "KEY", " \n", "invalid_request", "empty"),
        ("shop", "KEY", "hush\x00", "invalid_request", "not text"),
        ("shop", "KEY", "hush" * MAX_VALUE_CHARS, "too_large", "32,768"),
        ("", "OPENAI_API_KEY", "hush\nhush", "invalid_request", "no key has"),
        ("", "OPENAI_BASE_URL", "hush", "invalid_request", "http://"),
        ("", "OPENAI_BASE_URL", "http://localhost:hush", "invalid_request", "http://"),
        ("", "AGENTSERVE_MODEL", "hush", "invalid_request", "PROVIDER:NAME"),
        ("shop", "KEY", None, "not_found", "shop has no secret KEY"),
    ]:
        with pytest.raises(Refusal, match=why) as refused:
            set_secrets(agent, {"FINE": "a good value", name: value}, "ann")
        assert refused.value.code == code and "hush" not in str(refused.value)
    assert not Secret.objects.exists() and not AuditEntry.objects.exists()


def fill():
    set_secrets("", {"A": "first value", "B": "second value"}, "ann")
    Deployment.objects.create(slug="git", git_credential=encryption.encrypt("third value"))
    Deployment.objects.create(slug="public")
    return ["first value", "second value", "third value"]


def readable():
    secrets = Secret.objects.order_by("name").values_list("ciphertext", flat=True)
    return list(
        map(encryption.decrypt, [*secrets, Deployment.objects.get(slug="git").git_credential])
    )


def test_a_rotation_that_is_cut_off_loses_nothing_and_can_be_run_again(store):
    values, updates = fill(), []

    def cut_off(execute, sql, *rest):
        updates.extend([sql] * sql.startswith("UPDATE"))
        if len(updates) > 1:
            raise KeyboardInterrupt
        return execute(sql, *rest)

    for _ in range(3):
        with connection.execute_wrapper(cut_off), pytest.raises(KeyboardInterrupt):
            call_command("rotate_key")
        assert readable() == values
    earlier = store.read_text()
    call_command("rotate_key")
    newest, previous = store.read_text().split()
    assert previous == earlier.split()[0] and stat.S_IMODE(store.stat().st_mode) == 0o600

    store.write_text(newest)
    assert readable() == values
    store.write_text(earlier)
    assert readable() == [None] * 3


def test_keys_from_the_environment_rotate_to_the_first_one(store, monkeypatch):
    def use(keys):
        monkeypatch.setattr(get_config(), "encryption_keys", SecretStr(keys))

    use("the-old-key")
    values = fill()
    use("the-new-key")
    with pytest.raises(CommandError, match="secret A, secret B, deployment git"):
        call_command("rotate_key")
    use("the-new-key, the-old-key")
    call_command("rotate_key")
    use("the-new-key")
    assert readable() == values and not store.exists()

    use("the-old-key")
    secret_store.refresh()
    assert readable() == [None] * 3
    assert secret_store.for_agent("shop")["A"] == "first value", (
        "a node behind on its keys serves on"
    )


def test_a_cluster_is_refused_a_key_that_only_one_node_would_have(store, monkeypatch):
    monkeypatch.setattr(get_config(), "secret_key", SecretStr("shared by all nodes"))
    monkeypatch.setattr(get_config(), "database_url", SecretStr("postgresql://"))
    with pytest.raises(CommandError, match="AGENTSERVE_ENCRYPTION_KEYS"):
        call_command("rotate_key")
    assert not store.exists()
