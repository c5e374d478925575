"""The stored secrets, decrypted, as this process last read them."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from agentserve.config import get_config
from agentserve.hosted_providers import BY_KEY_NAME, HOSTED, PRICES_NAME
from agentserve.masking import maskers
from agentserve.secrets.encryption import decrypt
from agentserve.secrets.models import Secret
from agentserve.web.polled_query import PolledQuery

logger = logging.getLogger("agentserve.secrets")


@PolledQuery
def _stored(now: datetime) -> QuerySet[Any, Any]:
    return Secret.objects.order_by("id").values_list("agent", "name", "ciphertext")


class SecretStore:
    def __init__(self) -> None:
        self.values: dict[tuple[str, str], str] = {}
        self.unreadable: list[str] = []
        self._rows: list[tuple[str, str, str]] | None = None
        self._reading = threading.Lock()

    def refresh(self) -> None:
        """Read the store. A value is masked before anything can get it from here."""
        with self._reading:
            rows = _stored()
            if rows == self._rows:
                return
            _mask_the_servers_own()
            values, unreadable = {}, set()
            for agent, name, ciphertext in rows:
                value = decrypt(ciphertext)
                if value is None:
                    logger.error(
                        "No key decrypts the secret %s. Restart with its key, or set it again.",
                        name,
                        extra={"agent": agent} if agent else None,
                    )
                    unreadable.add(name)
                    # A rotation may have got ahead of this node's AGENTSERVE_ENCRYPTION_KEYS.
                    value = self.values.get((agent, name))
                if value is not None:
                    keep = maskers.for_agent(agent).register if agent else maskers.register_shared
                    keep(name, value)
                    values[agent, name] = value
            self._rows, self.values, self.unreadable = rows, values, sorted(unreadable)

    def for_agent(self, slug: str) -> Mapping[str, str]:
        """An agent's own secrets over the shared ones. It follows later changes."""
        return _AgentView(self, slug)


class _AgentView(Mapping[str, str]):
    def __init__(self, store: SecretStore, slug: str) -> None:
        self._store, self._slug = store, slug

    def __getitem__(self, name: str) -> str:
        values = self._store.values
        if name == PRICES_NAME and ("", name) in values and (self._slug, name) in values:
            return f"{values['', name]}, {values[self._slug, name]}"  # The later price holds.
        for agent in (self._slug, ""):
            if (agent, name) in values:
                return values[agent, name]
            if name in BY_KEY_NAME and (agent, BY_KEY_NAME[name].url_name) in values:
                # Whoever stored this URL gave no key for it, and may not know the one further out.
                return ""
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        names = {name for agent, name in self._store.values if agent in ("", self._slug)}
        return iter(names | {each.key_name for each in HOSTED if each.url_name in names})

    def __len__(self) -> int:
        return len(list(iter(self)))


def _mask_the_servers_own() -> None:
    config = get_config()
    maskers.server.register_env(os.environ)
    maskers.register("AGENTSERVE_EMAIL_URL", settings.EMAIL_HOST_PASSWORD)
    for field in ("bearer_token", "secret_key", "encryption_keys", "oidc_client_secret"):
        if given := getattr(config, field):
            whole = given.get_secret_value()
            for value in whole.split(",") if field == "encryption_keys" else [whole]:
                maskers.register(f"AGENTSERVE_{field.upper()}", value)


secret_store = SecretStore()
