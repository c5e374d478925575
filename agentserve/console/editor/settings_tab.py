"""The editor's first tab: the agent's instructions, model, tools and limits."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect


def page(request: HttpRequest, slug: str) -> HttpResponse:
    return redirect("admin:agent_source", slug, "form")
