"""Finds an agent's MCP connections: one for each file in the two folders."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from agentserve.agent_files import readers
from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.readers import Declarations
from agentserve.harness.tools.peer import PeerTool
from agentserve.loader.declarations.config import read_toml
from agentserve.loader.project import Project
from agentserve.sdk.agent import Agent
from agentserve.sdk.approvals import Approval
from agentserve.sdk.connections import CONNECTION_NAME, NAME_RULE, Connection
from agentserve.sdk.tools.decorator import Tool

FOR_MODEL = ("mcp_connections/", "mcp-connections/")
FOR_HOST = ("host_connections/", "host-connections/")
FOLDERS = (*FOR_MODEL, *FOR_HOST)

_APPROVAL = {"needs_approval", "approval_policy", "approval_timeout"}
_ABOUT_THE_MODEL = {*_APPROVAL, "approvals", "advertise_tools"}
_FOR_A_PEER = {"agent", "description", *_APPROVAL}

Connections = dict[str, Connection]


def load_connections(
    code: Declarations, agent: Agent, slug: str
) -> tuple[Connections, Connections]:
    """The connections whose tools the model may call, and those for author code alone."""
    snapshot, report = code.snapshot, code.snapshot.report
    for_model: Connections = {}
    for_host: Connections = {}
    files: dict[str, str] = {}
    for folder in FOLDERS:
        for file in snapshot.sources(f"agent/{folder}", ".py", ".toml"):
            name = PurePosixPath(file).stem
            if not CONNECTION_NAME.fullmatch(name):
                report.error(file, None, f"the file's name is the connection's: {NAME_RULE}")
            elif files.setdefault(name, file) != file:
                report.error(file, None, f"{snapshot.real(files[name])} has this name; rename one")
            elif connection := _read(code, file):
                _check(connection, agent, file, report)
                (for_host if folder in FOR_HOST else for_model)[name] = connection
                if folder in FOR_HOST:
                    _check_for_host(connection, file, report)
                elif connection.agent:
                    _check_peer(connection, slug, file, report)
    return for_model, for_host


def peer_tools(connections: Mapping[str, Connection]) -> dict[str, Tool]:
    peers = {f"{name}__send_message": each for name, each in connections.items() if each.agent}
    return {name: PeerTool(name, connection) for name, connection in peers.items()}


def check_sign_ins(top: Project, report: ProblemReport) -> None:
    """A sign-in goes by a connection's name, so in one agent a name must mean one server."""
    first: dict[str, tuple[str, object]] = {}
    projects = [top]
    for project in projects:
        projects += project.subagents.values()
        folder = "agent/" + "".join(f"subagents/{s}/" for s in project.subagent.split("/") if s)
        for name, each in (project.connections | project.host_connections).items():
            if each.oauth:
                place, settings = first.setdefault(name, (folder, (each.url, each.oauth)))
                if settings != (each.url, each.oauth):
                    clash = f"{place} has an OAuth connection {name} with another url or oauth"
                    report.error(folder, None, f"{clash}, and a name has one sign-in; rename one")


def _read(code: Declarations, file: str) -> Connection | None:
    if file.endswith(".toml"):
        return read_toml(code.snapshot, file, Connection)
    return code.read(file, readers.CONNECTION)


def _check(connection: Connection, agent: Agent, file: str, report: ProblemReport) -> None:
    for name in connection.secret_names:
        if name not in agent.secrets:
            message = f"the secret {name} is not declared; add it to the agent's `secrets`"
            report.error(file, None, message)
    if connection.url and agent.egress_domains is not None:
        from agentserve.harness.sandbox.egress import EgressError, check_url

        try:
            check_url(connection.url, agent.egress_domains)
        except EgressError as refusal:
            report.error(file, None, f"url: {refusal}")


def _check_for_host(connection: Connection, file: str, report: ProblemReport) -> None:
    for name in sorted(_ABOUT_THE_MODEL & connection.model_fields_set):
        message = f"{name} is about the model's calls, and only your code calls a host connection"
        report.error(file, None, message)
    if connection.agent:
        report.error(file, None, "agent: a peer is for the model; move it to mcp_connections/")


def _check_peer(connection: Connection, slug: str, file: str, report: ProblemReport) -> None:
    """Whether the peer exists is known only on a server, and may change."""
    if connection.agent == slug:
        report.error(file, None, "agent: an agent cannot be its own peer; use a subagent")
    for name in sorted(connection.model_fields_set - _FOR_A_PEER):
        report.error(file, None, f"{name} does not apply to a peer, which has its own limits")
    if not isinstance(connection.needs_approval, bool | Approval | None):
        report.error(
            file, None, "needs_approval: a peer has one tool, so give True or False, or an Approval"
        )
