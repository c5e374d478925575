"""Sets up the commands that open a state root directly, with no server."""

import os
from collections.abc import Mapping

from agentserve.config import as_variable


def use_settings(**flags: object) -> None:
    """Hand the given flags to Django's settings, which read only the environment."""
    for name, value in flags.items():
        if value is not None:
            os.environ[f"AGENTSERVE_{name.upper()}"] = as_variable(value)


def stored_secrets(slug: str) -> Mapping[str, str]:
    """Set Django up, and read an agent's secrets. Call it after `use_settings`."""
    from agentserve.bootstrap import prepare

    prepare()
    from agentserve.secrets.store import secret_store

    secret_store.refresh()
    return secret_store.for_agent(slug)
