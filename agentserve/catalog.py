"""The agents that this process serves. `agentserve.deployments.reconciler` keeps it current."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.config import StartError, get_config
from agentserve.host.parent.status import HostStatus
from agentserve.loader import Problem, Project, find_agents
from agentserve.web.errors import Refusal


@dataclass(frozen=True)
class Mount:
    """An agent's place on the server. A broken agent has problems and no project."""

    slug: str
    project: Project | None
    problems: Sequence[Problem] = ()
    deployed: bool = False
    stopped: bool = False
    only_draft: bool = False
    """Whether it has never been published, so that no list of agents has it."""
    earlier: Mapping[str, Project | None] = field(default_factory=dict)
    """A deployment's other generations that turns or requests are on. None no longer loads."""
    candidate: str = ""
    """The generation at the gate. Its evals run though the agent is stopped or not yet live."""
    pinned: str = ""
    """The generation that a request named. Its turns run there, whichever is active by then."""
    retry_at: float = math.inf
    """When to load it again, after a failure that may pass."""
    failures: int = 0
    """How many loads in a row have failed so."""
    host_failed: bool = False
    """Whether the cause is that its host died, hung or did not start."""
    failed_with: Mapping[str, str] | None = field(default=None, repr=False)
    """The stored secrets with which it did not load. It may with others."""
    django_folder: Path | None = None
    """Its Django project, which is known even if that does not load."""

    def loaded(self) -> Project:
        if self.project is None:
            raise Refusal(
                "agent_invalid",
                f"The agent {self.slug} does not load: " + "; ".join(map(str, self.problems)),
                problems=self.describe_problems(),
            )
        return self.project

    def working(self) -> Project:
        """Return the project for new work."""
        if self.stopped:
            raise Refusal("agent_stopped", f"{self.slug} is stopped. An operator can start it.")
        return self.loaded()

    def project_for(self, generation: str) -> Project | None:
        """Return what a turn that began on `generation` goes on with, or None if it must wait."""
        if (other := self.earlier.get(generation)) and (
            generation == self.candidate or not self.stopped
        ):
            return other
        if self.stopped or self.project is None:
            return None
        if not (self.deployed and generation) or generation == self.project.generation:
            return self.project
        return self.project if generation in self.earlier else None

    def able_generations(self) -> dict[str, Project]:
        """Return those other than the active one whose turns may run now."""
        return {n: project for n in self.earlier if (project := self.project_for(n))}

    def describe_problems(self) -> list[dict[str, object]]:
        return [{"file": str(p.file), "line": p.line, "message": p.message} for p in self.problems]


class Catalog:
    def __init__(self) -> None:
        # Replaced whole and never changed, so any thread may read it.
        self.mounts: dict[str, Mount] = {}
        self.origin = ""

    def get(self, slug: str) -> Mount:
        if mount := self.mounts.get(slug):
            return mount
        raise Refusal("not_found", f"There is no agent {slug!r}. GET /v1/agents lists the agents.")

    def listed(self) -> list[Mount]:
        return [mount for mount in self.mounts.values() if not mount.only_draft]

    def is_deployed(self, slug: str) -> bool:
        mount = self.mounts.get(slug)
        return mount is not None and mount.deployed

    def projects(self) -> dict[str, Project]:
        return {slug: mount.project for slug, mount in self.mounts.items() if mount.project}

    def host_reports(self) -> dict[str, HostStatus]:
        """An agent with no Python has no host."""
        hosts = {slug: project.host for slug, project in self.projects().items()}
        return {slug: host.report() for slug, host in hosts.items() if host and host.manifest}

    def prefix(self, slug: str) -> str:
        return "" if get_config().mode == "single" else f"/{slug}"

    def playground_path(self, slug: str) -> str:
        """Not `reverse()`, since each answer to a message has it, even with the playground off."""
        return f"{self.prefix(slug)}/playground"

    def playground_url(self, slug: str, session_id: str, origin: str = "") -> str:
        return f"{origin or self.origin}{self.playground_path(slug)}?sessionId={session_id}"


def agent_folders() -> list[Path]:
    config = get_config()
    if not config.dir.is_dir():
        raise StartError(f"{config.dir} is not a folder. Point --dir at an agent or their parent.")
    folders = [each for each in find_agents(config.dir.resolve()) if config.serves(each.name)]
    if config.mode == "single" and len(folders) != 1:
        raise StartError(f"--mode single needs one agent, and {config.dir} has {len(folders)}.")
    return folders


catalog = Catalog()
