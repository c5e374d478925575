"""The chat beside the editor, and the build of the draft that it talks to."""

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_POST, require_safe

from agentserve.config import get_config
from agentserve.console.editor.frame import open_draft
from agentserve.console.hosting.base import confinement_choice
from agentserve.console.pages import principal
from agentserve.console.playground import windows
from agentserve.console.playground.pages import CONTENT_POLICY
from agentserve.console.playground.request import PlaygroundRequest
from agentserve.deployments.drafts import previews
from agentserve.web.errors import Refusal
from evals.models import Run
from sessions.lifecycle.upkeep import generations


@require_safe
@xframe_options_sameorigin
def page(request: HttpRequest, slug: str) -> HttpResponse:
    """It is made of the playground's parts, whose styles need a frame to themselves."""
    draft = open_draft(request, slug)
    if not get_config().playground:
        raise Http404
    try:
        playground = PlaygroundRequest.of(request, slug)
    except Refusal:
        if request.GET:  # The browser remembers a session that is gone, or is another's.
            return redirect(request.path)
        raise
    context = {
        "playground": playground,
        "window": playground.session and windows.latest(playground.session),
        "name": draft.form.get("name") or slug,
        "slug": slug,
    }
    response = render(request, "editor/chat.html", context)
    policy = CONTENT_POLICY.replace("frame-ancestors 'none'", "frame-ancestors 'self'")
    response["Content-Security-Policy"] = policy
    return response


@require_POST
def preview(request: HttpRequest, slug: str) -> HttpResponse:
    """Start to build the draft if it has changed, and say how far that build is."""
    draft, retry = open_draft(request, slug), "retry" in request.GET
    if retry or (build := previews.current(draft)) is None:
        runs = Run.objects.filter(agent=slug, status__in=Run.OPEN)
        in_use = {number for _, number in generations.in_use([slug])}
        in_use.update(runs.values_list("generation", flat=True))
        choice = confinement_choice(request)
        try:
            build = previews.queue(slug, principal(request), choice, in_use, retry=retry)
        except Refusal as refusal:
            return refusal.response()
    error = build.error
    if build.missing_secrets:
        error = f"These secrets have no value: {', '.join(build.missing_secrets)}."
    answer = {"number": build.number, "status": build.status, "error": error}
    return JsonResponse(answer | {"lacksSecrets": bool(build.missing_secrets)})
