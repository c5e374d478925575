"""One generation: its build log, how it differs from another, and its folder to keep."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from agentserve.console.hosting import diffs
from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY, VIEW, show
from agentserve.console.hosting.overview import show_agent
from agentserve.console.pages import require
from agentserve.deployments import history
from agentserve.deployments.builds.progress import UNFINISHED
from agentserve.deployments.models import Generation
from agentserve.web.errors import Refusal
from agentserve.web.routes import download


def page(request: HttpRequest, slug: str, number: str) -> HttpResponse:
    require(request, VIEW)
    agent, deployment = find_deployment(request, slug)
    generation = get_object_or_404(deployment.generations, number=number)
    readable = generation.source_archive and request.user.has_perm(DEPLOY)
    return show(
        request,
        "generations/generation",
        f"Generation {generation.number} of {slug}",
        agent=agent,
        deployment=deployment,
        generation=generation,
        busy=generation.status in UNFINISHED or generation.gate == Generation.Gate.RUNNING,
        **(_comparison(generation, request.GET.get("from")) if readable else {}),
    )


def export(request: HttpRequest, slug: str, number: str) -> HttpResponse:
    require(request, DEPLOY)
    generation = get_object_or_404(find_deployment(request, slug)[1].generations, number=number)
    try:
        content = history.export(generation)
    except Refusal as refusal:
        return show_agent(request, slug, status=refusal.status, error=str(refusal))
    return download(content, "application/zip", f"{slug}-{generation.number}.zip")


def _comparison(new: Generation, asked: str | None) -> dict[str, Any]:
    """Compare with the generation asked for, with nothing for "", or else with the one before."""
    built = new.deployment.generations.exclude(source_archive="").exclude(pk=new.pk)
    numbers = list(built.order_by("-number").values_list("number", flat=True))
    before = next((number for number in numbers if number < new.number), None)
    choices = {"": None} | {str(number): number for number in numbers}
    base = before if asked is None else choices.get(asked, before)
    old = built.filter(number=base).first() if base else None
    files = diffs.laid_out(history.diff(old, new))
    was = old.packages if old else {}
    packages = [
        (name, was.get(name), new.packages.get(name))
        for name in sorted(was.keys() | new.packages.keys())
        if was.get(name) != new.packages.get(name)
    ]
    return {"compared": True, "others": numbers, "base": base, "files": files, "packages": packages}
