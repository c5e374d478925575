"""What every tab of the editor shares. A tab's template extends `editor/page.html`."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from agentserve.config import get_config
from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY
from agentserve.console.pages import caller_of, render_from, require
from agentserve.deployments.drafts import store
from agentserve.deployments.models import Draft, Source
from agentserve.web.errors import Refusal

# The label of each tab, and the name of its route, which takes the slug.
TABS: list[tuple[str, str]] = [
    ("Settings", "editor"),
    ("APIs", "editor_apis"),
    ("Knowledge", "editor_knowledge"),
    ("Evals", "editor_evals"),
]


def open_draft(request: HttpRequest, slug: str) -> Draft:
    """Every view of the editor starts with this, which checks the permission."""
    require(request, DEPLOY)
    try:
        return store.of_deployment(find_deployment(request, slug)[1])
    except Refusal:
        raise Http404 from None


def show_tab(
    request: HttpRequest, slug: str, tab: str, template: str, /, status: int = 200, **context: Any
) -> HttpResponse:
    """`tab` is a route's name in `TABS`, and `template` a name under `templates/editor/`."""
    draft, (agent, deployment) = open_draft(request, slug), find_deployment(request, slug)
    live = deployment.active
    frame = {
        "agent": agent,
        "slug": slug,
        "draft": draft,
        "tabs": TABS,
        "tab": tab,
        "is_published": store.matches(draft, live),
        "replaced": live if live and live.source != Source.FORM else None,
        "has_chat": get_config().playground and caller_of(request).can("chat"),
    }
    return render_from("editor", request, template, f"Edit {slug}", status, **frame | context)
