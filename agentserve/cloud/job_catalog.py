"""Fills a job's catalog with what its turn needs: the agent, its peers, and those that asked it."""

from collections.abc import Iterator
from dataclasses import replace

from agentserve.catalog import Mount, agent_folders, catalog
from agentserve.cloud.job_socket import AgentSource, TurnRequest
from agentserve.connections.registry import registry
from agentserve.deployments import load
from agentserve.deployments.models import Generation
from agentserve.loader import Problem, Project
from agentserve.secrets.store import secret_store
from sessions.lifecycle import subagents


def refresh() -> None:
    """Read the secrets and the shared connections, as the reconciler does in a server."""
    secret_store.refresh()
    registry.refresh()


def mount_for(request: TurnRequest) -> Project:
    """Return the turn's top agent. Raises Refusal if it does not load here."""
    refresh()
    slug, sources = request.log.agent, request.sources
    own = _mount(slug, sources.get(slug, AgentSource()))
    top = own.earlier.get(request.generation) or own.loaded()
    # The outbox writes for an agent that is not loaded, and its node sorts the rows out.
    mounts = {name: Mount(name, None) for name in sources} | {slug: own}
    # The spending limit of an agent that asked this one holds here too.
    above = subagents.lineage(request.log.parent_id) if request.log.parent_id else []
    others = sources.keys() & {*_peers(top), *(session.agent for session in above)} - {slug}
    catalog.mounts = mounts | {name: _mount(name, sources[name]) for name in others}
    return top


def _mount(slug: str, source: AgentSource) -> Mount:
    gone = Mount(slug, None, [Problem("", None, "this node no longer has it")])
    if not source.deployed:
        folders = (folder for folder in agent_folders() if folder.name == slug)
        return next(map(load.mount_folder, folders), gone)
    loaded = {number: _generation(slug, number) for number in dict.fromkeys(source.generations)}
    if not loaded:
        return gone
    active, last = loaded[source.generations[0]], loaded[source.generations[-1]]
    earlier = {number: each.project for number, each in loaded.items() if each is not active}
    return replace(active, stopped=source.stopped, earlier=earlier) if last.project else last


def _generation(slug: str, number: str) -> Mount:
    known = Generation.objects.filter(deployment__slug=slug, number=number).defer("log", "form")
    if generation := known.first():
        return load.mount_generation(slug, generation)
    return Mount(slug, None, [Problem("", None, f"generation {number} has been deleted")])


def _peers(project: Project) -> Iterator[str]:
    connections = project.connections | project.host_connections
    yield from (each.agent for each in connections.values() if each.agent)
    for subagent in project.subagents.values():
        yield from _peers(subagent)
