"""Starts a host's process."""

import os
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.harness.processes import Child
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.host.parent.launching import forking

_SERVERS_OWN = (
    *("DATABASE_URL", "REDIS_URL", "DJANGO_SETTINGS_MODULE", "AGENTSERVE_ARCHIVE_STORAGE"),
    *("AGENTSERVE_SECRET_KEY", "AGENTSERVE_ENCRYPTION_KEYS", "AGENTSERVE_BEARER_TOKEN"),
    *("AGENTSERVE_EMAIL_URL", "AGENTSERVE_OIDC_CLIENT_SECRET", "AGENTSERVE_FILE_STORAGE"),
)


def unconfined_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SERVERS_OWN}


@dataclass(frozen=True)
class HostSpec:
    """How to start one generation's host."""

    python: str = sys.executable
    import_path: Sequence[Path] = ()
    """Folders that come before the interpreter's own packages."""
    env: Mapping[str, str] = field(default_factory=unconfined_environment, repr=False)
    """The variables of a host that is not confined."""
    confinement: Confinement | None = None
    may_fork: bool = True
    """A command that needs one host has no use for a fork server."""

    @property
    def can_fork(self) -> bool:
        """Whether it differs from the fork server only in its variables."""
        return self == HostSpec(env=self.env) and forking.suits(self.env)


def launch(spec: HostSpec, channel: socket.socket) -> Child | forking.ForkedHost:
    """The process, and all that it starts, ends with the `Child` or with the server."""
    if spec.can_fork and (forked := forking.fork(channel, spec.env)):
        return forked
    descriptor = channel.fileno()
    command = [spec.python, "-P", str(forking.ENTRY), str(descriptor), *map(str, spec.import_path)]
    if spec.confinement:
        confined = spec.confinement.launch(command, spec.confinement.data or Path("/tmp"))
        return Child(confined.command, confined.cwd, env=confined.env, descriptors=[descriptor])
    return Child(command, Path.cwd(), env=spec.env, descriptors=[descriptor])
