"""Makes an agent, or deploys one again, from the form, from Git or from a folder."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY, add_refusal, confinement_choice, show
from agentserve.console.hosting.overview import show_agent
from agentserve.console.hosting.source_forms import DescriptionForm, GitForm, SourceForm
from agentserve.console.pages import principal, require
from agentserve.deployments.models import Source
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of

_FORMS: dict[str, type[SourceForm]] = {Source.FORM: DescriptionForm, Source.GIT: GitForm}


def page(request: HttpRequest, source: str, slug: str = "") -> HttpResponse:
    require(request, DEPLOY)
    deployment = find_deployment(request, slug)[1] if slug else None
    form, status = None, 200
    if source in _FORMS:
        form = _FORMS[source](request.POST or None, deployment)
        status = 400 if form.errors else 200
    if form and form.is_valid():
        try:
            return _deploy(request, slug or form.cleaned_data["slug"], form)
        except Refusal as refusal:
            add_refusal(form, refusal)
            status = refusal.status
    return show(
        request,
        f"sources/from_{source}",
        f"Edit {slug}" if slug else "New agent",
        status=status,
        form=form,
        slug=slug,
        source=source,
        sources=Source.choices,
        origin=origin_of(request),
    )


def _deploy(request: HttpRequest, slug: str, form: SourceForm) -> HttpResponse:
    token = form.deploy(slug, principal(request), confinement_choice(request)).token
    return show_agent(request, slug, token=token) if token else redirect("admin:agent", slug)
