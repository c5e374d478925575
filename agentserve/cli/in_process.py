"""Sets up the commands that open a state root directly, with no server."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from agentserve.cli.terminal import CliError


@contextmanager
def settings_from(**flags: object) -> Iterator[None]:
    """Hand the given flags to Django's settings, which read only the environment."""
    from agentserve.config import StartError, as_variable

    for name, value in flags.items():
        if value is not None:
            os.environ[f"AGENTSERVE_{name.upper()}"] = as_variable(value)
    try:
        yield
    except StartError as error:
        raise CliError(str(error)) from None


def stored_secrets(slug: str) -> Mapping[str, str]:
    """Set Django up, and read an agent's secrets. Call it inside `settings_from`."""
    from agentserve.bootstrap import prepare

    prepare()
    from agentserve.secrets.store import secret_store

    secret_store.refresh()
    return secret_store.for_agent(slug)
