"""Checks the connections to other agents of the server, and makes their tools."""

from collections.abc import Mapping

from agentserve.harness.tools.peer import PeerTool
from agentserve.loader.problems import ProblemReport
from agentserve.sdk.connections import Connection
from agentserve.sdk.tools.decorator import Tool

_FOR_A_PEER = {"agent", "description", "needs_approval", "approval_timeout"}


def check_peer(connection: Connection, slug: str, file: str, report: ProblemReport) -> None:
    """Whether the peer exists is known only on a server, and may change."""
    if connection.agent == slug:
        report.error(file, None, "agent: an agent cannot be its own peer; use a subagent")
    for name in sorted(connection.model_fields_set - _FOR_A_PEER):
        report.error(file, None, f"{name} does not apply to a peer, which has its own limits")
    if not isinstance(connection.needs_approval, bool | None):
        report.error(file, None, "needs_approval: a peer has one tool, so give True or False")


def peer_tools(connections: Mapping[str, Connection]) -> dict[str, Tool]:
    peers = {f"{name}__send_message": each for name, each in connections.items() if each.agent}
    return {name: PeerTool(name, connection) for name, connection in peers.items()}
