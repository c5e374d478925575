"""An in-memory copy of the admin's MCP connections and of all OAuth sign-ins."""

import threading
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from agentserve.connections.models import SharedConnection, SignIn
from agentserve.harness.mcp_client.remote import ServerConfig
from agentserve.loader import Project
from agentserve.masking import maskers
from agentserve.sdk.connections import Connection
from agentserve.secrets.encryption import decrypt
from agentserve.web.polled_query import PolledQuery

CREDENTIAL = "CREDENTIAL"


@PolledQuery
def _any_sign_in(now: datetime) -> QuerySet[Any, Any]:
    return SignIn.objects.values("pk")[:1]


@PolledQuery
def _change_stamps(now: datetime) -> QuerySet[Any, Any]:
    return SharedConnection.objects.order_by("id").values_list("id", "updated_at")


class ConnectionRegistry:
    def __init__(self) -> None:
        # Each is replaced whole and never changed, so any thread may read it.
        self.attached: dict[str, list[ServerConfig]] = {}
        self._signed_in: dict[tuple[str, str], datetime] = {}
        self._stamps: list[tuple[Any, ...]] = []
        self._reading = threading.Lock()

    def refresh(self) -> None:
        with self._reading:
            sign_ins = SignIn.objects.values_list("owner", "name", "at") if _any_sign_in() else ()
            self._signed_in = {(owner, name): at for owner, name, at in sign_ins}
            stamps = _change_stamps()
            if stamps == self._stamps:
                return
            attached: dict[str, list[ServerConfig]] = {}
            for row in SharedConnection.objects.order_by("name"):
                remote = shared_remote(row)
                for slug in row.agents:
                    attached.setdefault(slug, []).append(remote)
            self.attached, self._stamps = attached, stamps

    def remotes(self, declared: "DeclaredConnections") -> dict[str, ServerConfig]:
        """An agent's servers as of now. Its own connection wins over one of the same name."""
        found = {
            remote.name: replace(remote, egress_domains=declared.egress_domains)
            for remote in (() if declared.subagent else self.attached.get(declared.slug, ()))
            if remote.name not in declared.connections
        }
        return {
            name: replace(remote, signed_in_at=self._signed_in.get((remote.owner, name)))
            for name, remote in (declared.remotes() | found).items()
        }


class DeclaredConnections:
    """What a project says of its connections. It outlives the project, and so must not hold it."""

    def __init__(self, project: Project) -> None:
        self.slug = project.slug
        self.subagent = project.subagent
        self.connections = project.connections | project.host_connections
        self.egress_domains = project.agent.egress_domains
        self._secrets = project.secrets
        self._folder = project.root
        self._confinement = project.confinement

    def remotes(self) -> dict[str, ServerConfig]:
        """A peer, `Connection(agent=...)`, is on this server and is not reached as a remote."""
        return {
            name: ServerConfig(
                self.slug,
                name,
                connection,
                {
                    key: value
                    for key in connection.secret_names
                    if (value := self._secrets.get(key))
                },
                self._folder,
                self.egress_domains,
                self.subagent,
                self._confinement,
            )
            for name, connection in self.connections.items()
            if not connection.agent
        }


def shared_remote(row: SharedConnection) -> ServerConfig:
    credential = decrypt(row.credential)
    if credential:
        # The token may turn up without the `Bearer` before it.
        for text in (credential, credential.rpartition(" ")[2]):
            maskers.register(f"MCP_{row.name.upper()}", text)
    secrets = {CREDENTIAL: credential} if credential else {}
    return ServerConfig("", row.name, Connection.model_validate(row.settings), secrets)


registry = ConnectionRegistry()
