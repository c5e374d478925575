"""Sets and removes secrets. A value comes in with a request and is in no response."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from agentserve.console.hosting.agents import AgentSummary, find_agent
from agentserve.console.hosting.base import CHANGE_SECRETS, VIEW_SECRETS, show
from agentserve.console.pages import principal, require
from agentserve.deployments.slug_hints import known_slugs, unknown_agent_warning
from agentserve.hosted_providers import AWS_KEY_NAMES, MODEL_SETTINGS, PLAIN_SETTINGS
from agentserve.integrations.github.access import APP_ID, APP_KEY, REPOSITORIES, TOKEN
from agentserve.loader.folder import slug_fault
from agentserve.masking.maskers import Masker
from agentserve.masking.secret_forms import MIN_CHARS, SUBSTRING_CHARS
from agentserve.secrets import actions
from agentserve.secrets.models import Secret
from agentserve.web.errors import Refusal


def page(request: HttpRequest, slug: str = "") -> HttpResponse:
    require(request, VIEW_SECRETS)
    agent = find_agent(request, slug) if slug else None
    owner, name = (
        slug or request.POST.get("agent", "").strip(),
        request.POST.get("name", "").strip(),
    )
    refused = None
    if request.method == "POST":
        require(request, CHANGE_SECRETS)
        try:
            _change(request, owner, name)
            return redirect(request.path)
        except Refusal as refusal:
            refused = refusal
    return show(
        request,
        "secrets",
        f"Secrets of {slug}" if slug else "Secrets",
        status=refused.status if refused else 200,
        error=str(refused or ""),
        agent=agent,
        tab="secrets",
        rows=_for_agent(agent) if agent else [_row(row) for row in actions.list_secrets()],
        slugs=sorted(known_slugs()),
        owner="" if slug_fault(owner) else owner,
        # What is not a name is often NAME=VALUE, or the value itself.
        name=name if name.isidentifier() else "",
        min_chars=MIN_CHARS,
    )


def warn_if_short(request: HttpRequest, name: str, value: str) -> None:
    (masker := Masker()).register(name, value)
    if name not in PLAIN_SETTINGS and len(value) < SUBSTRING_CHARS and masker.mask(value) == value:
        messages.warning(
            request,
            f"{name} is too short to be masked, or reads as a setting such as `true` or a port. "
            "If a tool returns or logs it, it will show.",
        )


def _change(request: HttpRequest, owner: str, name: str) -> None:
    whose = f"for {owner}" if owner else "for every agent"
    if "remove" in request.POST:
        actions.unset_secret(owner, name, principal(request))
        messages.success(request, f"Removed {name} {whose}.")
        return
    # A browser sends each line break as CRLF, and a copied line often brings its own.
    value = request.POST.get("value", "").replace("\r\n", "\n").removesuffix("\n")
    if (warning := unknown_agent_warning(owner)) and "not_deployed_yet" not in request.POST:
        advice = "Correct the name, or tick the box for an agent that you will deploy later."
        if not slug_fault(owner):
            raise Refusal("not_found", f"Nothing was saved. {warning} {advice}")
    actions.set_secret(owner, name, value, principal(request))
    messages.success(request, f"Saved {name} {whose}.")
    if warning:
        messages.warning(request, warning)
    warn_if_short(request, name, value)


def _row(secret: Secret) -> dict[str, Any]:
    return {"name": secret.name, "stored": secret}


def _for_agent(agent: AgentSummary) -> list[dict[str, Any]]:
    """Its own secrets, and where each one that it or a channel names comes from."""
    declared, missing = agent.declared_secrets, agent.missing_secrets
    channels = agent.project.channels.values() if agent.project else ()
    named = {*declared, *(name for channel in channels for name in channel.secret_names)}
    stored = {row.name: row for row in actions.list_secrets("") if row.name in named}
    # Any tool's `ctx.github` reads these, with or without a channel.
    used = {*named, *MODEL_SETTINGS, *AWS_KEY_NAMES, APP_ID, APP_KEY, REPOSITORIES, TOKEN}
    stored |= {row.name: row for row in actions.list_secrets(agent.slug)}
    return [
        {
            "name": name,
            "stored": stored.get(name),
            "missing": name in missing,
            "unused": agent.project and name not in used,
        }
        for name in sorted({*declared, *stored})
    ]
