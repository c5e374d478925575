"""What every tab of the editor shares. A tab's template extends `editor/page.html`."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from agentserve.console.hosting.agents import find_deployment
from agentserve.console.hosting.base import DEPLOY
from agentserve.console.pages import render_from, require
from agentserve.deployments.drafts import store
from agentserve.deployments.models import Draft
from agentserve.web.errors import Refusal

# The label of each tab, and the name of its route, which takes the slug.
TABS: list[tuple[str, str]] = [
    ("Settings", "editor"),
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
    frame = {
        "agent": find_deployment(request, slug)[0],
        "slug": slug,
        "draft": open_draft(request, slug),
        "tabs": TABS,
        "tab": tab,
    }
    return render_from("editor", request, template, f"Edit {slug}", status, **frame | context)
