"""The buttons of an agent's page. Each is one of the deployment's actions."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY, confinement_choice, show
from agentserve.console.hosting.overview import show_agent
from agentserve.console.pages import principal, require
from agentserve.deployments import actions
from agentserve.memory.models import Entry
from agentserve.web.errors import Refusal


@require_POST
def run_action(request: HttpRequest, slug: str, button: str) -> HttpResponse:
    require(request, DEPLOY)
    find_deployment(request, slug)
    actor = principal(request)
    try:
        if button == "rotate-token":
            return show_agent(request, slug, token=actions.rotate_token(slug, actor))
        if button == "redeploy":
            actions.redeploy(slug, actor, choice=confinement_choice(request))
        elif button == "rollback":
            actions.rollback(slug, actor, _number(request), choice=confinement_choice(request))
        elif button.startswith("gate-"):
            actions.set_gate(slug, actor, gate=button == "gate-on")
        elif button.startswith("confine-"):
            actions.set_confined(slug, actor, confinement_choice(request, button == "confine-on"))
        else:
            actions.set_stopped(slug, actor, stopped=button == "stop")
    except Refusal as refusal:
        return show_agent(request, slug, status=refusal.status, error=str(refusal))
    return redirect("admin:agent", slug)


def delete(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, DEPLOY)
    agent, deployment = find_deployment(request, slug)
    if request.method != "POST":
        counts = {
            "generations": deployment.generations.count(),
            "memories": Entry.objects.filter(agent=slug).count(),
        }
        return show(request, "agents/delete", f"Delete {slug}?", 200, agent=agent, **counts)
    try:
        actions.delete(slug, principal(request))
    except Refusal as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"Deleted {slug}.")
    return redirect("admin:agents")


def _number(request: HttpRequest) -> int:
    try:
        number: int = forms.IntegerField(min_value=1, max_value=2**31 - 1).clean(
            request.POST.get("to")
        )
    except forms.ValidationError:
        raise Refusal("invalid_request", "Name the generation to go back to by number.") from None
    return number
