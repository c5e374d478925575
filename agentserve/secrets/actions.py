"""Every change to the stored secrets. Values go in, and only a provider's settings come out."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from django.db import connection, transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone
from pydantic import ValidationError

from agentserve.access import audit
from agentserve.hosted_providers import (
    BY_KEY_NAME,
    BY_URL_NAME,
    CLOUD_SETTINGS,
    DEFAULT_MODEL_NAME,
    MODEL_SETTINGS,
    PLAIN_SETTINGS,
    PRICES_NAME,
    origin,
)
from agentserve.loader.folder import slug_fault
from agentserve.providers.pricing import price_setting
from agentserve.sdk.agent import PROVIDERS, Model
from agentserve.secrets.encryption import decrypt, encrypt
from agentserve.secrets.models import Secret
from agentserve.secrets.store import secret_store
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

MAX_NAME_CHARS = 200
MAX_VALUE_CHARS = 32_768

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CHANGE_LOCK = 0x736563726574

# Sent after a change has been committed, so that agents are loaded again with the new values.
secrets_changed = Signal()


def set_secret(agent: str, name: str, value: str, actor: str) -> None:
    """Store a value for one agent, which need not exist yet, or with agent "" for all."""
    set_secrets(agent, {name: value}, actor)


def unset_secret(agent: str, name: str, actor: str) -> None:
    set_secrets(agent, {name: None}, actor)


def set_secrets(agent: str, values: Mapping[str, str | None], actor: str) -> None:
    """Make all of these changes or none. None unsets.

    Use this for a form or a request with several values: a base URL moves to another host only
    in the same call as its key.
    """
    if agent and (fault := slug_fault(agent)):
        raise Refusal("invalid_request", f"agent: {fault}.")
    checked = {name: _checked(name, value) for name, value in values.items()}
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # SQLite has one writer anyway. Two changes must not each pass the check of the keys.
            connection.cursor().execute("SELECT pg_advisory_xact_lock(%s)", [_CHANGE_LOCK])
        for url_name in BY_URL_NAME.keys() & checked.keys():
            _keep_keys_from_new_host(agent, url_name, checked)
        for name, value in checked.items():
            _write(agent, name, value, actor)
        transaction.on_commit(secret_store.refresh)
        transaction.on_commit(lambda: secrets_changed.send(Secret))


def list_secrets(agent: str | None = None) -> QuerySet[Secret]:
    """One agent's own rows, the shared ones for "", or all of them for None."""
    rows = Secret.objects.defer("ciphertext").order_by("agent", "name")
    return rows if agent is None else rows.filter(agent=agent)


def plain_setting(name: str, agent: str = "") -> str | None:
    """A stored base URL or model. None if it is unset, a secret, or a URL with a credential."""
    row = Secret.objects.filter(agent=agent, name=name).first() if name in PLAIN_SETTINGS else None
    value = decrypt(row.ciphertext) if row else None
    if value and name in BY_URL_NAME and ("@" in urlsplit(value).netloc or "?" in value):
        return None
    return value


def _write(agent: str, name: str, value: str | None, actor: str) -> None:
    if value is not None:
        fields = {"ciphertext": encrypt(value), "updated_by": actor, "updated_at": timezone.now()}
        Secret.objects.update_or_create(agent=agent, name=name, defaults=fields)
    elif not Secret.objects.filter(agent=agent, name=name).delete()[0]:
        owner = f"{agent} has no secret" if agent else "There is no shared secret"
        raise Refusal("not_found", f"{owner} {name}. `agentserve secrets list` names them.")
    audit.record(actor, "secret.unset" if value is None else "secret.set", agent, name=name)


def _checked(name: str, value: str | None) -> str | None:
    if len(name) > MAX_NAME_CHARS or not _NAME.fullmatch(name):
        # The name is not quoted, because a bad one is often NAME=VALUE or the value itself.
        raise Refusal(
            "invalid_request",
            f"name: A secret's name has up to {MAX_NAME_CHARS} letters, digits and _, "
            "and does not start with a digit.",
        )
    if value is None:
        return None
    if len(value) > MAX_VALUE_CHARS:
        raise Refusal("too_large", f"{name}: The limit is {MAX_VALUE_CHARS:,} characters.")
    if name in MODEL_SETTINGS:
        value = value.strip()
    if fault := _fault(name, value):
        raise Refusal("invalid_request", f"{name}: {fault}")
    return value


def _fault(name: str, value: str) -> str | None:
    if not value.strip():
        return "The value is empty. To remove a secret, unset it."
    if clean(value) != value:
        return "The value is not text. Encode binary data as base64."
    if name in BY_KEY_NAME and not (value.isascii() and value.isprintable()):
        return "The value holds a character that no key has. Copy it again."
    if name in BY_URL_NAME and origin(value) is None:
        return "The value must start with http:// or https:// and name a host."
    if (setting := CLOUD_SETTINGS.get(name)) and not re.fullmatch(setting.pattern, value):
        return f"The value must look like {setting.example}."
    if name == PRICES_NAME:
        try:
            price_setting.parse(value)
        except ValueError:
            return price_setting.FORM
    if name == DEFAULT_MODEL_NAME:
        try:
            Model(value)
        except ValidationError:
            return f"Write the model as PROVIDER:NAME, with one of {', '.join(PROVIDERS)}."
    return None


def _keep_keys_from_new_host(agent: str, url_name: str, changes: Mapping[str, str | None]) -> None:
    """Whoever may set a URL cannot read a key, and must not get one by having it sent to them."""
    key_name = BY_URL_NAME[url_name].key_name
    stored = Secret.objects.filter(name=url_name).values_list("agent", "ciphertext")
    before = {owner: decrypt(ciphertext) for owner, ciphertext in stored}
    after = before | {agent: changes[url_name]}

    def host(urls: Mapping[str, str | None], owner: str) -> object:
        return origin(urls.get(owner) or urls.get("") or "")

    for owner in Secret.objects.filter(name=key_name).values_list("agent", flat=True):
        if host(before, owner) == host(after, owner) or (owner == agent and key_name in changes):
            continue
        if owner == agent:
            key, fix = f"the stored {key_name}", "Give the key again with it, or unset the key"
        else:
            key, fix = f"the {key_name} of {owner}", "Unset that key"
        raise Refusal("conflict", f"{url_name}: This would send {key} to a new host. {fix} first.")
