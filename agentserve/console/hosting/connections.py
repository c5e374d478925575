"""Lists, edits, tests and signs in to MCP connections."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from agentserve.catalog import catalog
from agentserve.connections import actions, sign_in
from agentserve.connections.models import SharedConnection, SignIn
from agentserve.connections.registry import shared_remote
from agentserve.console.hosting.base import add_refusal, show
from agentserve.console.hosting.forms.connection_form import ConnectionForm
from agentserve.console.pages import principal, require
from agentserve.harness.mcp_client.remote import ServerConfig
from agentserve.harness.mcp_client.rules import ToolRules
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of

VIEW = "connections.view_sharedconnection"
CHANGE = "connections.change_sharedconnection"

_UNDER_WAY = "mcp_sign_ins"
_MOST_UNDER_WAY = 10
_MOST_NAMES_SHOWN = 40


def listing(request: HttpRequest) -> HttpResponse:
    require(request, VIEW)
    sign_ins = {(each.owner, each.name, each.url): each for each in SignIn.objects.all()}

    def line(remote: ServerConfig, agents: list[str]) -> dict[str, Any]:
        sign_in = sign_ins.get((remote.owner, remote.name, remote.connection.url or ""))
        return {"remote": remote, "agents": agents, "sign_in": sign_in}

    shared = SharedConnection.objects.order_by("name")
    own = sorted(_own_remotes(), key=_address)
    return show(
        request,
        "connections/connections",
        "MCP connections",
        shared=[line(shared_remote(row), row.agents) for row in shared],
        own=[line(remote, [f"{remote.owner}/{remote.subagent}".rstrip("/")]) for remote in own],
    )


def edit(request: HttpRequest, name: str = "") -> HttpResponse:
    require(request, CHANGE)
    row = SharedConnection.objects.filter(name=name).first()
    if name and not row:
        raise Http404
    form = ConnectionForm(request.POST or None, row)
    if form.is_valid():
        try:
            messages.success(request, f"Saved {form.save(principal(request))}.")
            return redirect("admin:connections")
        except Refusal as refusal:
            add_refusal(form, refusal)
    title = f"Edit {name}" if name else "New MCP connection"
    return show(
        request, "connections/connection", title, status=400 if form.errors else 200, form=form
    )


@require_POST
def run_action(request: HttpRequest, button: str) -> HttpResponse:
    require(request, CHANGE)
    remote = _find(*(request.POST.get(part, "") for part in ("owner", "subagent", "name")))
    try:
        if button == "connect" and remote.connection.oauth:
            return _connect(request, remote)
        if button == "test":
            messages.success(request, _tried(remote))
        elif button == "disconnect" and remote.connection.oauth:
            sign_in.sign_out(remote, principal(request))
            messages.success(request, f"Signed out of {remote.name}.")
        elif button == "delete" and not remote.owner:
            if remote.connection.oauth:
                sign_in.sign_out(remote, principal(request))
            actions.delete(remote.name, principal(request))
            messages.success(request, f"Deleted {remote.name}.")
        else:
            raise Http404
    except Refusal as refusal:
        messages.error(request, f"{remote.name}: {refusal}" if button == "test" else str(refusal))
    return redirect("admin:connections")


def callback(request: HttpRequest, issuer_hash: str) -> HttpResponse:
    """Where the authorization server sends the browser back to."""
    require(request, CHANGE)
    whose = request.session.get(_UNDER_WAY, {}).get(request.GET.get("state"))
    if whose is None:
        messages.error(request, "That sign-in was not started in this browser. Press Connect.")
        return redirect("admin:connections")
    remote, url = _find(*whose), origin_of(request) + request.get_full_path()
    try:
        sign_in.finish(remote, url, request.session.session_key or "", principal(request))
        messages.success(request, f"Connected {remote.name}.")
    except Refusal as refusal:
        messages.error(request, str(refusal))
    return redirect("admin:connections")


def _connect(request: HttpRequest, remote: ServerConfig) -> HttpResponse:
    back = f"{origin_of(request)}{reverse('admin:connections')}-/callback/{{issuer_hash}}/"
    started = sign_in.start(remote, back, request.session.session_key or "")
    earlier = list(request.session.get(_UNDER_WAY, {}).items())[-_MOST_UNDER_WAY:]
    request.session[_UNDER_WAY] = dict(earlier) | {started.state: _address(remote)}
    return redirect(started.url)


def _tried(remote: ServerConfig) -> str:
    listing = sign_in.test_connection(remote)
    rules = ToolRules(remote.name, remote.connection, listing.tools)
    allowed = [tool.name for tool in rules.allowed]
    shown = ", ".join(name[:128] for name in allowed[:_MOST_NAMES_SHOWN])
    more = ", …" if len(allowed) > _MOST_NAMES_SHOWN else ""
    summary = f"{remote.name} answers, with {len(allowed)} tool{pluralize(len(allowed))}"
    return " ".join(
        [
            f"{summary}: {shown}{more}." if allowed else f"{summary}.",
            *listing.problems,
            *rules.warnings,
        ]
    )


def _own_remotes() -> list[ServerConfig]:
    return [r for project in catalog.projects().values() for r in sign_in.own_remotes(project)]


def _address(remote: ServerConfig) -> list[str]:
    return [remote.owner, remote.subagent, remote.name]


def _find(owner: str, subagent: str, name: str) -> ServerConfig:
    remotes = _own_remotes() if owner else map(shared_remote, SharedConnection.objects.all())
    if found := next((r for r in remotes if _address(r) == [owner, subagent, name]), None):
        return found
    raise Http404
