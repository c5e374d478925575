"""The address, credentials and settings with which one MCP server is reached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from agentserve.harness.sandbox.confinement import Confinement
from agentserve.sdk.connections import SECRET_REFERENCE, Connection
from agentserve.sdk.context_parts.mcp import McpError, McpTool


class ConnectionFailure(McpError):
    """`broken` means that the session is of no more use, and a new one may do."""

    def __init__(
        self,
        message: str,
        *,
        may_have_run: bool = False,
        broken: bool = False,
        needs_sign_in: bool = False,
    ) -> None:
        super().__init__(message, may_have_run=may_have_run)
        self.broken = broken
        self.needs_sign_in = needs_sign_in


@dataclass(frozen=True, slots=True)
class ToolListing:
    """A server's tools, and what kept any others out. It is `whole` if every page came."""

    tools: list[McpTool]
    problems: list[str]
    whole: bool = True


@dataclass(frozen=True, slots=True)
class ServerConfig:
    """When any of this changes, the server is connected to afresh.

    `owner` is the agent that declares the connection, or empty for one made in the admin.
    Its subagents have connections of their own, and share its sign-ins by name.
    """

    owner: str
    name: str
    connection: Connection
    secrets: Mapping[str, str] = field(repr=False)
    folder: Path | None = None
    egress_domains: Sequence[str] | None = None
    subagent: str = ""
    confinement: Confinement | None = None
    signed_in_at: datetime | None = None

    def fill(self, text: str) -> str:
        for name in SECRET_REFERENCE.findall(text):
            if name not in self.secrets:
                raise ConnectionFailure(f"The secret {name} is not set.")
        return SECRET_REFERENCE.sub(lambda reference: self.secrets[reference[1]], text)
