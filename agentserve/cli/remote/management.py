"""Connects a command to a server's management API."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentserve.cli.remote.connection import Target, check_token, checked_url
from agentserve.cli.remote.credentials import required_login, saved_login
from agentserve.cli.terminal import CliError, UsageError
from agentserve.client import ApiError, Connection
from agentserve.loader.folder import slug_fault


@dataclass(frozen=True)
class Management:
    client: Connection
    identity: Any
    given_url: str | None

    def command(self, *words: str) -> str:
        """Another command for the same server, to paste into a shell. It never has the token."""
        return Target(url=self.given_url).command(*words)


@contextmanager
def manage(url: str | None, token: str | None) -> Iterator[Management]:
    """A refusal from the server ends the command with its message."""
    check_token(token)
    with closing(Connection(*_address(url, token))) as client:
        try:
            yield Management(client, _identify(client), url)
        except ApiError as error:
            advice = "\nRun `agentserve login URL`, or give --bearer-token."
            raise CliError(error.message + (advice if error.status == 401 else "")) from None


def deployment_path(slug: str) -> str:
    return f"/v1/deployments/{checked_slug(slug)}"


def checked_slug(slug: str) -> str:
    if fault := slug_fault(slug):
        raise UsageError(f"{fault}.")
    return slug


def _address(url: str | None, token: str | None) -> tuple[str, str | None]:
    if not url:
        login = required_login()
        return login.url, token or login.token
    url = checked_url(url)
    if not token and (saved := saved_login()) and saved.url == url:
        return url, saved.token
    state_root = os.environ.get("AGENTSERVE_STATE_ROOT")
    here = Target(state_root=Path(state_root) if state_root else None, url=url, token=token)
    return here.address(url)


def _identify(client: Connection) -> Any:
    try:
        return client.request("GET", "/v1/whoami")
    except ApiError as error:
        if error.code != "not_found":
            raise
        raise CliError(
            f"{client.url} is not a server's root. Leave out the agent's slug."
        ) from None
