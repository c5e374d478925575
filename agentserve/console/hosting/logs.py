"""An agent's runtime log, which the page follows."""

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render

from agentserve.console.conditional_get import unchanged
from agentserve.console.hosting.agents import find_agent
from agentserve.console.hosting.base import VIEW, show
from agentserve.console.pages import require
from agentserve.deployments import runtime_logs

_AT_ONCE = 500


def page(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent, lines = find_agent(request, slug), runtime_logs.read(slug, limit=_AT_ONCE)
    kept = runtime_logs.KEPT_LINES
    return show(
        request, "agents/logs", f"Logs of {slug}", agent=agent, tab="logs", lines=lines, kept=kept
    )


def more(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent = find_agent(request, slug)
    try:
        after = forms.IntegerField(min_value=0, max_value=2**63 - 1).clean(request.GET.get("after"))
    except forms.ValidationError:
        return HttpResponseBadRequest("after: Give a line's id.")
    if lines := runtime_logs.read(slug, after, _AT_ONCE):
        return render(request, "hosting/agents/log_lines.html", {"agent": agent, "lines": lines})
    return unchanged()
