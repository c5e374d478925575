"""Decides which generations are confined, and what their processes may see."""

from dataclasses import replace
from pathlib import Path

from agentserve.config import get_config
from agentserve.deployments.models import Generation
from agentserve.harness.sandbox import bubblewrap
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.harness.workspace import slots
from agentserve.harness.workspace.trees import remove_tree

_WHY_NOT = {
    Generation.Confinement.OFF: "it was deployed with confinement off",
    Generation.Confinement.UNAVAILABLE: "bubblewrap does not work where it was built",
    Generation.Confinement.EARLIER: "it was built before this server had confinement; redeploy it",
}
HOW_TO_TURN_OFF = (
    "deploy with --no-confine or use the button on the agent's page, "
    "which takes the right to turn confinement off"
)


def why_unconfined(generation: Generation | None) -> str:
    """Return nothing if the generation is confined. None stands for a mounted agent."""
    if generation is None:
        return "it is mounted from the server's disk"
    return (
        "" if generation.is_confined else _WHY_NOT[Generation.Confinement(generation.confinement)]
    )


def node_fault() -> str:
    """Say why this node cannot run a confined generation; nothing if it can."""
    said = bubblewrap.failure()
    return said and (
        f"the agent is confined, and bubblewrap does not work on this node ({said}). "
        f"Fix that, or {HOW_TO_TURN_OFF}"
    )


def showing(*readable: Path) -> Confinement:
    """A confinement with nothing that lasts, and the machine's network."""
    config = get_config()
    return Confinement(readable, private=(config.state, config.dir))


def for_evals(generation: Generation, *code: Path) -> Confinement | None:
    """Evals reach the agent through the API, so they get none of its folders."""
    if not generation.is_confined:
        return None
    domains = generation.egress_domains
    return replace(showing(*code), egress_domains=None if domains is None else tuple(domains))


def for_agent(slug: str, generation: Generation, *code: Path) -> Confinement | None:
    """What a generation's host and its MCP commands get. It makes their folders."""
    if not (least := for_evals(generation, *code)):
        return None
    state, data = get_config().state, data_folder(slug)
    workspaces, scratch = state / "workspaces" / slug, state / "cache" / "scratch" / slug
    slots.distrust_links(workspaces)
    for folder in (workspaces, data, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    return replace(least, writable=(workspaces,), data=data, scratch=scratch)


def data_folder(slug: str) -> Path:
    return get_config().state / "data" / slug


def remove_data(slug: str) -> None:
    remove_tree(data_folder(slug))
