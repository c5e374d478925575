"""Makes an agent from the form, from Git or from a folder, or changes where one comes from."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY, add_refusal, confinement_choice, show
from agentserve.console.hosting.forms.source_forms import DescriptionForm, GitForm
from agentserve.console.hosting.overview import show_agent
from agentserve.console.pages import principal, require
from agentserve.deployments.drafts import publishing, store
from agentserve.deployments.models import Source
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of


def page(request: HttpRequest, source: str, slug: str = "") -> HttpResponse:
    require(request, DEPLOY)
    deployment = find_deployment(request, slug)[1] if slug else None
    form: DescriptionForm | GitForm | None = None
    if source == Source.GIT:
        form = GitForm(request.POST or None, deployment)
    elif source == Source.FORM:
        if deployment and store.has_draft(deployment) and request.method != "POST":
            return redirect("admin:editor", slug)
        form = DescriptionForm(request.POST or None, {} if deployment else None)
    status = 400 if form and form.errors else 200
    if form and form.is_valid():
        try:
            return _save(request, slug or form.cleaned_data["slug"], form)
        except Refusal as refusal:
            add_refusal(form, refusal)
            status = refusal.status
    live = deployment.active if deployment else None
    return show(
        request,
        f"sources/from_{source}",
        f"Edit {slug}" if slug else "New agent",
        status=status,
        form=form,
        slug=slug,
        source=source,
        sources=Source.choices,
        replaced=live if live and live.source != source else None,
        origin=origin_of(request),
    )


def _save(request: HttpRequest, slug: str, form: DescriptionForm | GitForm) -> HttpResponse:
    if isinstance(form, DescriptionForm):
        publishing.start_draft(slug, principal(request), form.described)
        return redirect("admin:editor", slug)
    token = form.deploy(slug, principal(request), confinement_choice(request)).token
    return show_agent(request, slug, token=token) if token else redirect("admin:agent", slug)
