"""An agent's "Use it" tab: working calls, with its real address."""

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from agentserve.console.hosting.agents import find_agent
from agentserve.console.hosting.base import VIEW, show
from agentserve.console.pages import require
from agentserve.console.token_link import new_token_path

_SNIPPETS = ("curl", "python", "openai", "user_token", "widget", "visitor_widget", "ai_sdk")


def page(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent = find_agent(request, slug)
    # `strip` also takes away the mark of safe HTML, so the page shows the widget's tags as text.
    snippets = {
        name: render_to_string(
            f"hosting/use_it/{name}.txt", {"url": agent.url, "slug": slug}
        ).strip()
        for name in _SNIPPETS
    }
    return show(
        request,
        "use_it/page",
        f"Use {slug}",
        agent=agent,
        tab="use",
        snippets=snippets,
        chat_token=new_token_path(slug, "chat"),
        users_token=new_token_path(slug, "chat", "users"),
    )
