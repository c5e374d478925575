"""An agent as the pages see it, whether it is deployed or mounted from disk."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.http import Http404, HttpRequest
from django.utils import timezone

from agentserve.access.groups import missing_groups
from agentserve.catalog import Mount, catalog
from agentserve.config import get_config
from agentserve.console.hosting.model_settings import model_health
from agentserve.deployments.confinement import why_unconfined
from agentserve.deployments.models import Deployment
from agentserve.loader import Project
from agentserve.secrets.store import secret_store
from agentserve.web.origin import origin_of

_TONES = {"live": "good", "deploying": "busy", "stopped": "plain", "draft": "plain"}
_TIME_TO_LOAD = timedelta(minutes=1)


@dataclass(frozen=True)
class AgentSummary:
    slug: str
    origin: str
    mount: Mount | None
    deployment: Deployment | None

    @property
    def project(self) -> Project | None:
        return self.mount.project if self.mount else None

    @property
    def url(self) -> str:
        return f"{self.origin}{catalog.prefix(self.slug)}"

    @property
    def playground(self) -> str:
        there = get_config().playground and self.project
        return catalog.playground_path(self.slug) if there else ""

    @property
    def evals(self) -> str:
        """A first generation that fails at the gate leaves runs, and no project."""
        there = get_config().playground and self.mount
        return f"{catalog.playground_path(self.slug)}?view=evals" if there else ""

    @property
    def status(self) -> str:
        status = self.deployment.status if self.deployment else "live"
        if status == "live" and self.loading:
            return "deploying"
        if status == "live" and not self.project:
            return "does not load" if self.mount else "not served"
        if status == "live" and self.model_problem:
            return "cannot answer"
        return status

    @cached_property
    def model_problem(self) -> str:
        return model_health.problem_of(self.project) if self.project else ""

    @property
    def confinement(self) -> str:
        if self.deployment and not self.deployment.active:
            return ""
        why = why_unconfined(self.deployment.active if self.deployment else None)
        return f"Not confined: {why}" if why else "Confined"

    @property
    def tone(self) -> str:
        return _TONES.get(self.status, "bad")

    @property
    def loading(self) -> bool:
        """Whether a generation has just gone live, and this process has yet to serve it."""
        active = self.deployment.active if self.deployment else None
        if not (active and active.activated_at):
            return False
        served = self.project and self.project.generation == str(active.number)
        return not served and timezone.now() - active.activated_at < _TIME_TO_LOAD

    @property
    def problems(self) -> list[str]:
        built = self.deployment is None or self.deployment.active
        return [str(p) for p in self.mount.problems] if self.mount and built else []

    @property
    def declared_secrets(self) -> list[str]:
        names = self.project.declared_secrets if self.project else []
        # A build that fails keeps no project to say what the agent declares.
        unset = self.deployment.missing_secrets if self.deployment else []
        return sorted({*names, *unset})

    @property
    def group_problem(self) -> str:
        return missing_groups(self.project.approval_groups) if self.project else ""

    @property
    def missing_secrets(self) -> list[str]:
        values = self.project.env if self.project else {}
        stored = secret_store.for_agent(self.slug)
        return [n for n in self.declared_secrets if not (stored.get(n) or values.get(n))]


def every_agent(request: HttpRequest) -> list[AgentSummary]:
    deployments = {deployment.slug: deployment for deployment in Deployment.with_generations()}
    slugs = sorted(deployments.keys() | catalog.mounts.keys(), key=str.casefold)
    return [agent for slug in slugs if (agent := _summarise(request, slug, deployments.get(slug)))]


def find_agent(request: HttpRequest, slug: str) -> AgentSummary:
    if agent := _summarise(request, slug, Deployment.with_generations().filter(slug=slug).first()):
        return agent
    raise Http404


def find_deployment(request: HttpRequest, slug: str) -> tuple[AgentSummary, Deployment]:
    agent = find_agent(request, slug)
    if agent.deployment is None:
        raise Http404
    return agent, agent.deployment


def _summarise(
    request: HttpRequest, slug: str, deployment: Deployment | None
) -> AgentSummary | None:
    mount = catalog.mounts.get(slug)
    if mount and not mount.deployed:
        # A folder on disk is served in place of a deployment of the same name.
        return AgentSummary(slug, origin_of(request), mount, None)
    return AgentSummary(slug, origin_of(request), mount, deployment) if deployment else None
