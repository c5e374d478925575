"""Shows how the draft differs from what is live, and publishes it or discards the changes."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.hosting import diffs
from agentserve.console.hosting.base import confinement_choice
from agentserve.console.hosting.overview import show_agent
from agentserve.console.pages import principal
from agentserve.deployments.drafts import publishing
from agentserve.deployments.models import Draft, Source
from agentserve.web.errors import Refusal
from evals.runs import draft_cases


def page(request: HttpRequest, slug: str) -> HttpResponse:
    draft = open_draft(request, slug)
    if request.method != "POST":
        return _review(request, slug)
    try:
        token = _publish(request, slug, draft)
    except Refusal as refusal:
        return _review(request, slug, refusal)
    return show_agent(request, slug, token=token) if token else redirect("admin:agent", slug)


@require_POST
def discard(request: HttpRequest, slug: str) -> HttpResponse:
    open_draft(request, slug)
    try:
        publishing.discard_changes(slug, principal(request), request.POST.get("seen", ""))
    except Refusal as refusal:
        return _review(request, slug, refusal)
    messages.success(request, "The draft is now the same as the live agent.")
    return redirect("admin:editor", slug)


def _publish(request: HttpRequest, slug: str, draft: Draft) -> str | None:
    live, gate = draft.deployment.active, "gate" in request.POST
    if live and live.source != Source.FORM and "replace" not in request.POST:
        raise Refusal("conflict", "Nothing was published. Tick the box to replace the live agent.")
    if gate and not draft_cases.names_in(draft):
        advice = "Save one from the chat, or clear the box."
        raise Refusal("conflict", f"Nothing was published: the draft has no evals. {advice}")
    choice, seen = confinement_choice(request), request.POST.get("seen", "")
    return publishing.publish(slug, principal(request), choice=choice, seen=seen, gate=gate).token


def _review(request: HttpRequest, slug: str, refusal: Refusal | None = None) -> HttpResponse:
    draft = open_draft(request, slug)
    deployment, evals = draft.deployment, len(draft_cases.names_in(draft))
    # Whoever saves an agent's first evals wants them to count. After that, the choice is kept.
    had_evals = deployment.active and draft_cases.names_in(deployment.active)
    return show_tab(
        request,
        slug,
        "editor_publish",
        "publish",
        refusal.status if refusal else 200,
        error=str(refusal or ""),
        files=diffs.laid_out(publishing.unpublished_changes(draft, deployment)),
        seen=publishing.comparison_name(draft, deployment),
        live=deployment.active,
        evals=evals,
        gate=deployment.gate or bool(evals and not had_evals),
    )
