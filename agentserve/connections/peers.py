"""Finds the other agents of this server that a `Connection(agent=...)` names."""

from dataclasses import replace

from agentserve.catalog import catalog
from agentserve.harness.tools.peer import PeerTool
from agentserve.loader import Project
from agentserve.sdk.connections import ConnectionStatus
from agentserve.web.errors import Refusal


def find_peer(slug: str) -> Project:
    """The refusals name no file or cause, since the caller may have no access to the peer."""
    mount = catalog.mounts.get(slug)
    if mount is None:
        raise Refusal("not_found", f"This server has no agent {slug!r}.")
    if mount.project is None:
        raise Refusal("agent_invalid", f"The agent {slug} does not load.")
    return mount.working()


def add_peer_details(project: Project) -> Project:
    """Add what the loader could not know: how each peer is doing, and what it says of itself."""
    peers = {name: each.agent for name, each in project.connections.items() if each.agent}
    if not peers:
        return project
    tools, mounted = dict(project.tools), catalog.projects()
    for name, tool in project.tools.items():
        if isinstance(tool, PeerTool) and (peer := mounted.get(tool.slug)):
            tools[name] = PeerTool(name, tool.connection, peer.agent.description)
    statuses = {name: _status(slug) for name, slug in peers.items()}
    return replace(project, tools=tools, connection_statuses=project.connection_statuses | statuses)


def _status(slug: str) -> ConnectionStatus:
    try:
        find_peer(slug)
    except Refusal as refusal:
        return ConnectionStatus("failed", str(refusal))
    return ConnectionStatus("connected", tool_count=1)
