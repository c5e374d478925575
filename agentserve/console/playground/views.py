"""The pages, and the fragments that keep them current. Changes go through the API."""

from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from pydantic import ConfigDict, Field

from agentserve.access.authentication import admit
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console.approvals.caller_card import behind_link, shown_cards
from agentserve.console.conditional_get import unchanged
from agentserve.console.playground import evals, session_list, windows
from agentserve.console.playground.inspector import inspect
from agentserve.console.playground.pages import page, show
from agentserve.console.playground.request import Address, PlaygroundRequest
from agentserve.console.playground.tabs import find_tab, tabs_for
from agentserve.web.errors import Refusal
from agentserve.web.json import Query, read_query
from evals.runs.saved_cases import writes_cases
from sessions.api.schemas import Index
from sessions.models import Session
from sessions.ownership import get_session


class _Range(Query):
    model_config = ConfigDict(extra="ignore")

    since: Index | None = None
    before: str = Field("", pattern=r"^e[01][0-9]{9}-[0-9-]+$")


@require_safe
@page
def index(request: HttpRequest) -> HttpResponse:
    caller = admit(request)
    if get_config().mode == "single":
        return HttpResponseRedirect(reverse("playground"))
    mounts = [mount for mount in catalog.listed() if caller.reaches(mount.slug)]
    return show(request, "index", {"mounts": mounts, "caller": caller})


# Any wrong path of one word lands here too, and should get a plain 404 whatever its method.
@csrf_exempt
@page
def agent_root(request: HttpRequest, slug: str) -> HttpResponse:
    """An agent's own URL, as `deploy` prints it."""
    if request.method in ("GET", "HEAD") and get_config().mode == "multi":
        admit(request, slug)
        if slug in catalog.mounts:
            return HttpResponseRedirect(reverse("playground", args=[slug]))
    raise Http404


@require_safe
@page
def agent_page(request: HttpRequest, slug: str) -> HttpResponse:
    try:
        playground = PlaygroundRequest.of(request, slug)
    except Refusal as refusal:
        if refusal.code == "not_found" and (url := _with_peer(request, slug)):
            return HttpResponseRedirect(url)
        if refusal.code == "forbidden" and (cards := _cards_instead(request, slug)):
            return cards
        raise
    event = playground.address.event
    context = {
        "playground": playground,
        "caller": playground.caller,
        "tabs": tabs_for(playground),
        "listing": session_list.list_sessions(playground),
        "statuses": session_list.STATUSES,
        "channels": session_list.channels(slug),
        "step": inspect(playground.session, event)
        if playground.session and event is not None
        else None,
        "writes_cases": writes_cases(playground.mount, playground.caller),
    }
    return show(
        request, "playground", context | find_tab(playground.address.view).context(playground)
    )


@require_safe
def sessions(request: HttpRequest, slug: str) -> HttpResponse:
    playground = PlaygroundRequest.of(request, slug, with_session=False)
    listing = session_list.list_sessions(playground)
    if listing.version == request.GET.get("version"):
        return unchanged()
    return show(request, "sidebar/sessions_update", {"playground": playground, "listing": listing})


@require_safe
def entries(request: HttpRequest, slug: str) -> HttpResponse:
    playground = PlaygroundRequest.of(request, slug)
    wanted, session = read_query(_Range, request.GET), _session(playground)
    if wanted.since is None:
        window = windows.latest(session, wanted.before)
    else:
        window = windows.changed(session, wanted.since, rescaled=playground.address.view == "trace")
    return show(request, "session/entries_update", {"playground": playground, "window": window})


@require_safe
def step(request: HttpRequest, slug: str) -> HttpResponse:
    playground = PlaygroundRequest.of(request, slug)
    found = inspect(_session(playground), playground.address.event or 0)
    return show(request, "session/inspector", {"playground": playground, "step": found})


@require_safe
def eval_runs(request: HttpRequest, slug: str) -> HttpResponse:
    playground = PlaygroundRequest.of(request, slug)
    context = evals.live_context(playground)
    if context["version"] == request.GET.get("version"):
        return unchanged()
    return show(request, "evals/live", {"playground": playground, **context})


def _cards_instead(request: HttpRequest, slug: str) -> HttpResponse | None:
    """An approver who may not read a session is shown its requests for approval."""
    playground = PlaygroundRequest.of(request, slug, with_session=False)
    caller, session = playground.caller, get_session(slug, playground.address.session_id)
    if not (found := behind_link(caller, session.id)):
        return None
    if caller.credential.kind == "login":
        return HttpResponseRedirect(reverse("approval-card", args=[found[0].pk]))
    context = {"playground": playground, "cards": shown_cards(caller, found)}
    return show(request, "approvals", context)


def _with_peer(request: HttpRequest, slug: str) -> str | None:
    """A link to a child or a parent may lead to a session of another agent."""
    related = Q(parent__isnull=False) | Q(children__agent=slug)
    named = Session.objects.filter(related, id=read_query(Address, request.GET).session_id)
    agent = named.exclude(agent=slug).values_list("agent", flat=True).first()
    return agent and f"/{agent}/playground?{request.GET.urlencode()}"


def _session(playground: PlaygroundRequest) -> Session:
    if playground.session is None:
        raise Refusal("invalid_request", "sessionId: Name a session.")
    return playground.session
