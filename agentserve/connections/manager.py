"""The live links of this process, and the tools that they add to an agent."""

import asyncio
import logging
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from agentserve.catalog import catalog
from agentserve.connections.peers import introduce
from agentserve.connections.registry import Declared, registry
from agentserve.connections.store import DatabaseStore
from agentserve.deployments import load
from agentserve.harness.mcp_client.connection import McpConnection, wait_for_closed_connections
from agentserve.harness.mcp_client.tools import tools_of
from agentserve.loader import Project
from agentserve.sdk.mcp import McpError

_SWEEP_SECONDS = 0.5


class ConnectedTools:
    """The links of one loaded agent or subagent. All of its sessions share them."""

    def __init__(self, project: Project) -> None:
        self.declared = Declared(project)
        self.stopped = False
        self._links: dict[str, McpConnection] = {}
        self._equipped: WeakKeyDictionary[Project, tuple[object, Project]] = WeakKeyDictionary()

    def links(self) -> dict[str, McpConnection]:
        """A link is replaced when its settings, secrets or sign-in have changed."""
        remotes = registry.remotes(self.declared)
        for name, link in list(self._links.items()):
            if remotes.get(name) != link.remote:
                self._links.pop(name).close()
        for name in remotes.keys() - self._links.keys():
            log = logging.getLogger(f"agentserve.agent.{self.declared.slug}")
            self._links[name] = McpConnection(
                remotes[name], DatabaseStore(remotes[name].owner, name), log
            )
        return dict(sorted(self._links.items()))

    def wake(self, leave: Container[str] = ()) -> list[McpConnection]:
        """Connect to the servers, and return the links whose first attempt is under way."""
        return [link for name, link in self.links().items() if name not in leave and link.wake()]

    def equipped(self, project: Project) -> Project:
        """The same object for as long as nothing changes, so that its prompt is composed once."""
        links = self.links()
        stamp = [(link, link.standing, link.listed) for link in links.values()]
        if project not in self._equipped or self._equipped[project][0] != stamp:
            self._equipped[project] = stamp, self._equip(project, links)
        return self._equipped[project][1]

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def _equip(self, project: Project, links: dict[str, McpConnection]) -> Project:
        tools, connections, notes = dict(project.tools), dict(project.connections), []
        for name, link in links.items():
            if name not in project.host_connections:
                connections[name] = link.remote.connection
                for tool in tools_of(link, partial(self._link, name), project.tools):
                    tools.setdefault(tool.name, tool)
                if link.standing.error:
                    notes.append(f"The MCP server {name} is unavailable, so its tools are missing.")
        return replace(
            project,
            tools=tools,
            connections=connections,
            instructions="\n\n".join([project.instructions, *notes]),
            standings={name: link.standing for name, link in links.items()},
        )

    def _link(self, name: str) -> McpConnection:
        if link := self.links().get(name):
            return link
        raise McpError(f"The MCP server {name} is no longer attached to this agent.")


class ConnectionManager:
    def __init__(self) -> None:
        self._kits: dict[tuple[str, str], ConnectedTools] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    def concerns(self, project: Project) -> bool:
        """Whether a survey has anything to add."""
        return _has_servers(project) or any(map(self.concerns, project.subagents.values()))

    async def equip(self, project: Project) -> Project:
        """Add the servers' tools. The caller keeps `project`, which keeps the links open."""
        if not _has_servers(project):
            return project
        kit = self._kit(project)
        # Again, if a change of settings replaced a link meanwhile.
        while opening := kit.wake(leave=project.host_connections):
            await _ready(opening)
        return introduce(kit.equipped(project))

    async def survey(self, project: Project, seconds: float | None = None) -> Project:
        """Equip a project for a person to look at: the host's and subagents' servers count too."""
        if not self.concerns(project) or _is_stopped(project.slug):
            return project
        kit = self._kit(project)
        below = asyncio.gather(*(self.survey(each, seconds) for each in project.subagents.values()))
        await _ready(kit.wake(), seconds)
        subagents = dict(zip(project.subagents, await below, strict=True))
        return replace(introduce(kit.equipped(project)), subagents=subagents)

    def look(self, project: Project, seconds: float) -> Project:
        """`survey`, for a view on the pool. A server that needs longer shows as connecting."""
        if not (self._loop and self.concerns(project)):
            return project
        return asyncio.run_coroutine_threadsafe(self.survey(project, seconds), self._loop).result()

    def links(self, project: Project) -> dict[str, McpConnection]:
        return self._kit(project).links()

    async def close(self) -> None:
        while self._kits:
            self._kits.popitem()[1].close()
        await wait_for_closed_connections()

    def _kit(self, project: Project) -> ConnectedTools:
        # Not the project itself, of which a turn may have a copy.
        key = project.package, project.subagent
        if key not in self._kits:
            self._kits[key] = ConnectedTools(project)
        return self._kits[key]

    async def keep(self) -> None:
        """Close the links of a generation that was unloaded, or an agent that was stopped."""
        self._loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            loaded = load.loaded_packages()
            for key, kit in list(self._kits.items()):
                was_stopped, kit.stopped = kit.stopped, _is_stopped(kit.declared.slug)
                if key[0] not in loaded:
                    self._kits.pop(key).close()
                elif kit.stopped and not was_stopped:
                    kit.close()
                else:
                    kit.links()


def _has_servers(project: Project) -> bool:
    attached = not project.subagent and project.slug in registry.attached
    return bool(project.connections or project.host_connections or attached)


async def _ready(links: list[McpConnection], seconds: float | None = None) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(link.ready() for link in links)), seconds)


def _is_stopped(slug: str) -> bool:
    mount = catalog.mounts.get(slug)
    return mount is not None and mount.stopped


connection_manager = ConnectionManager()
