"""The list of agents, and one agent's state and history."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentserve.config import get_config
from agentserve.connections.export import attached_to
from agentserve.console.conditional_get import fingerprint, unchanged
from agentserve.console.hosting import processes
from agentserve.console.hosting.agents import AgentSummary, every_agent, find_agent
from agentserve.console.hosting.base import VIEW, show
from agentserve.console.pages import paged, require
from agentserve.deployments.builds.progress import UNFINISHED
from agentserve.deployments.drafts import store
from agentserve.deployments.models import Deployment, Draft, Source

_GENERATIONS_A_PAGE = 20


def listing(request: HttpRequest) -> HttpResponse:
    require(request, VIEW)
    single = get_config().mode == "single"
    return show(request, "agents/agents", "Agents", agents=every_agent(request), single=single)


def page(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    return show_agent(request, slug)


def show_agent(
    request: HttpRequest, slug: str, *, status: int = 200, token: str | None = None, error: str = ""
) -> HttpResponse:
    """A new `token` is in this response alone: after a redirect it would have to be stored."""
    state = _state(request, find_agent(request, slug))
    return show(
        request, "agents/agent", f"Agent {slug}", status=status, token=token, error=error, **state
    )


def changes(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    state = _state(request, find_agent(request, slug))
    if state["version"] == request.GET.get("version"):
        return unchanged()
    return render(request, "hosting/agents/state.html", state)


def _state(request: HttpRequest, agent: AgentSummary) -> dict[str, Any]:
    state: dict[str, Any] = {"agent": agent, "deployment": agent.deployment, "tab": "overview"}
    state |= processes.state(agent) | {"attached": attached_to(agent.slug), "version": ""}
    if agent.deployment is None:
        return state
    state |= _draft_state(agent.deployment)
    generations = agent.deployment.generations.defer("form", "files").order_by("-number")
    if (latest := generations.first()) is None:
        return state
    paginator = Paginator(generations.defer("log", "manifest"), _GENERATIONS_A_PAGE)
    history = paginator.get_page(request.GET.get("page"))
    building = any(generation.status in UNFINISHED for generation in [latest, *history])
    displayed = (agent.status, agent.deployment.active_id, latest.log, [g.status for g in history])
    return state | {
        **paged(history),
        "latest": latest,
        "rolled_back": state["working"].pk != latest.pk and not agent.deployment.wanted_id,
        "busy": building or agent.status == "deploying",
        "version": fingerprint(displayed),
    }


def _draft_state(deployment: Deployment) -> dict[str, Any]:
    working = deployment.working_generation()
    draft = Draft.objects.filter(deployment=deployment).first()
    is_form = working is None or working.source == Source.FORM
    unpublished = is_form and draft and not store.matches(draft, working)
    return {"working": working, "is_form": is_form, "unpublished": unpublished}
