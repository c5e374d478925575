"""Holds this process's MCP clients, and adds their servers' tools to an agent."""

import asyncio
import logging
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from agentserve.catalog import catalog
from agentserve.connections.peers import add_peer_details
from agentserve.connections.registry import DeclaredConnections, registry
from agentserve.connections.store import DatabaseOAuthStore
from agentserve.harness.mcp_client.connection import McpConnection, wait_for_closed_connections
from agentserve.harness.mcp_client.tools import tools_of
from agentserve.host.parent.host import Host
from agentserve.loader import Project
from agentserve.sdk.context_parts.mcp import McpError

_SWEEP_SECONDS = 0.5


class ConnectedTools:
    """The clients of one loaded agent or subagent. All of its sessions share them."""

    def __init__(self, project: Project) -> None:
        self.declared = DeclaredConnections(project)
        self.stopped = False
        self._clients: dict[str, McpConnection] = {}
        self._extended: WeakKeyDictionary[Project, tuple[object, Project]] = WeakKeyDictionary()

    def clients(self) -> dict[str, McpConnection]:
        """A client is replaced when its settings, secrets or sign-in have changed."""
        remotes = registry.remotes(self.declared)
        for name, client in list(self._clients.items()):
            if remotes.get(name) != client.remote:
                self._clients.pop(name).close()
        for name in remotes.keys() - self._clients.keys():
            log = logging.getLogger(f"agentserve.agent.{self.declared.slug}")
            self._clients[name] = McpConnection(
                remotes[name], DatabaseOAuthStore(remotes[name].owner, name), log
            )
        return dict(sorted(self._clients.items()))

    def connect(self, skip: Container[str] = ()) -> list[McpConnection]:
        """Connect to the servers, and return the clients whose first attempt is under way."""
        return [
            client for name, client in self.clients().items() if name not in skip and client.wake()
        ]

    def with_tools(self, project: Project) -> Project:
        """The same object for as long as nothing changes, so that its prompt is composed once."""
        clients = self.clients()
        version = [(client, client.status, client.listed) for client in clients.values()]
        if project not in self._extended or self._extended[project][0] != version:
            self._extended[project] = version, self._extend(project, clients)
        return self._extended[project][1]

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()

    def _extend(self, project: Project, clients: dict[str, McpConnection]) -> Project:
        tools, connections, notes = dict(project.tools), dict(project.connections), []
        for name, client in clients.items():
            if name not in project.host_connections:
                connections[name] = client.remote.connection
                for tool in tools_of(client, partial(self._client, name), project.tools):
                    tools.setdefault(tool.name, tool)
                if client.status.error:
                    notes.append(f"The MCP server {name} is unavailable, so its tools are missing.")
        return replace(
            project,
            tools=tools,
            connections=connections,
            instructions="\n\n".join([project.instructions, *notes]),
            connection_statuses={name: client.status for name, client in clients.items()},
        )

    def _client(self, name: str) -> McpConnection:
        if client := self.clients().get(name):
            return client
        raise McpError(f"The MCP server {name} is no longer attached to this agent.")


class ConnectionManager:
    def __init__(self) -> None:
        self._by_project: dict[tuple[Host | None, str], ConnectedTools] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    def applies_to(self, project: Project) -> bool:
        return _has_servers(project) or any(map(self.applies_to, project.subagents.values()))

    async def add_tools(self, project: Project) -> Project:
        """Add the servers' tools. The caller keeps `project`, which keeps the clients open."""
        if not _has_servers(project):
            return project
        entry = self._tools_of(project)
        # The loop repeats if a change of settings replaced a client meanwhile.
        while opening := entry.connect(skip=project.host_connections):
            await _ready(opening)
        return add_peer_details(entry.with_tools(project))

    async def add_all_tools(self, project: Project, seconds: float | None = None) -> Project:
        """Like `add_tools`, for display: it also connects the host's and subagents' servers."""
        if not self.applies_to(project) or _is_stopped(project.slug):
            return project
        entry = self._tools_of(project)
        below = asyncio.gather(
            *(self.add_all_tools(each, seconds) for each in project.subagents.values())
        )
        await _ready(entry.connect(), seconds)
        subagents = dict(zip(project.subagents, await below, strict=True))
        return replace(add_peer_details(entry.with_tools(project)), subagents=subagents)

    def add_all_tools_sync(self, project: Project, seconds: float) -> Project:
        """For synchronous views. A server that needs more than `seconds` shows as connecting."""
        if not (self._loop and self.applies_to(project)):
            return project
        return asyncio.run_coroutine_threadsafe(
            self.add_all_tools(project, seconds), self._loop
        ).result()

    def clients(self, project: Project) -> dict[str, McpConnection]:
        return self._tools_of(project).clients()

    async def close(self) -> None:
        while self._by_project:
            self._by_project.popitem()[1].close()
        await wait_for_closed_connections()

    def _tools_of(self, project: Project) -> ConnectedTools:
        # The project cannot be the key, because a turn may have a copy of it.
        key = project.host, project.subagent
        if key not in self._by_project:
            self._by_project[key] = ConnectedTools(project)
        return self._by_project[key]

    async def close_unused(self) -> None:
        """Close the clients of a generation that was unloaded, or an agent that was stopped."""
        self._loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for key, entry in list(self._by_project.items()):
                was_stopped, entry.stopped = (entry.stopped, _is_stopped(entry.declared.slug))
                if key[0] and key[0].is_finished:
                    self._by_project.pop(key).close()
                elif entry.stopped and not was_stopped:
                    entry.close()
                else:
                    entry.clients()


def _has_servers(project: Project) -> bool:
    attached = not project.subagent and project.slug in registry.attached
    return bool(project.connections or project.host_connections or attached)


async def _ready(clients: list[McpConnection], seconds: float | None = None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await asyncio.gather(*(client.ready() for client in clients))


def _is_stopped(slug: str) -> bool:
    mount = catalog.mounts.get(slug)
    return mount is not None and mount.stopped


connection_manager = ConnectionManager()
