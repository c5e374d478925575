"""`ctx.mcp`: the agent's MCP servers, for author code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from agentserve.sdk.sync_bridge import SyncWrapper, blocking
from agentserve.text.error_hints import hint
from agentserve.tool_errors import ToolError


class McpError(ToolError):
    """A server cannot be reached, or it refused a call, or its tool failed."""

    def __init__(self, message: str, *, may_have_run: bool = False) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run


@dataclass(frozen=True, slots=True)
class McpTool:
    """A tool as its server lists it."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool
    destructive: bool = False


@dataclass(frozen=True, slots=True)
class McpResult:
    """`data` is the structured content, if any. `content` holds the protocol's own blocks."""

    text: str
    data: Any
    content: list[dict[str, Any]]


class McpServer(Protocol):
    async def tools(self) -> list[McpTool]: ...
    async def call(self, tool: str, input: dict[str, Any], *, dry_run: bool) -> McpResult: ...
    async def read(self, uri: str) -> McpResult: ...


class Mcp:
    """No call asks for approval: gate the tool that makes it."""

    def __init__(
        self, servers: Callable[[], Mapping[str, McpServer]] = dict, *, dry_run: bool = False
    ) -> None:
        self._servers = servers
        self._dry_run = dry_run

    async def tools(self, connection: str) -> list[McpTool]:
        return await self._find(connection).tools()

    async def call(
        self, connection: str, tool: str, input: Mapping[str, Any] | None = None
    ) -> McpResult:
        """Call a tool by the server's own name for it. A dry run refuses to write."""
        return await self._find(connection).call(tool, dict(input or {}), dry_run=self._dry_run)

    async def read(self, connection: str, uri: str) -> McpResult:
        """Read a resource."""
        return await self._find(connection).read(uri)

    def _find(self, name: str) -> McpServer:
        servers = self._servers()
        if name not in servers:
            raise McpError(f"There is no MCP connection {name!r}; {hint(name, servers)}")
        return servers[name]


class SyncMcp(SyncWrapper[Mcp]):
    """The methods of `ctx.mcp`, blocking."""

    tools = blocking(Mcp.tools)
    call = blocking(Mcp.call)
    read = blocking(Mcp.read)
