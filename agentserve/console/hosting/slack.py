"""The guided Slack page: make the app from a manifest, store its tokens, run the checks."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_POST

from agentserve.config import get_config
from agentserve.console import display
from agentserve.console.hosting.agents import AgentSummary, find_agent
from agentserve.console.hosting.base import CHANGE_SECRETS, VIEW, add_refusal, show
from agentserve.console.hosting.forms.fields import password
from agentserve.console.pages import principal, require
from agentserve.loader import Project
from agentserve.sdk.slack.channel import SlackChannel
from agentserve.sdk.slack.options import KINDS, token_fault
from agentserve.secrets import actions
from agentserve.secrets.store import secret_store
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Later
from channels_app.slack.doctor import diagnose
from channels_app.slack.manifest import creation_link, manifest, slack_channels

_HINTS = (
    "Under Install App, install the app in your workspace. It then shows this token.",
    "Under Basic Information, generate an app-level token with the scope connections:write.",
)


@dataclass(frozen=True)
class _ChosenChannel:
    project: Project
    id: str
    channel: SlackChannel


class TokensForm(forms.Form):
    """A field that is left empty keeps its token."""

    def __init__(self, data: Any, chosen: _ChosenChannel) -> None:
        super().__init__(data)
        self._names = chosen.channel.settings.token_names
        env, stored = chosen.project.env, secret_store.for_agent(chosen.project.slug)
        labels = ("Bot token", "App token")
        for name, label, start, hint in zip(self._names, labels, KINDS, _HINTS, strict=True):
            field = self.fields[name] = password(f"{label} ({name})", hint)
            where = "Stored" if name in stored else "Set in the environment"
            kept = f"{where}. Leave empty to keep it."
            field.widget.attrs["placeholder"] = kept if env.get(name) else f"{start}…"

    def clean(self) -> None:
        for name, start in zip(self._names, KINDS, strict=True):
            if (token := self.cleaned_data.get(name)) and (fault := token_fault(token, start)):
                self.add_error(name, f"This token {fault}.")


def page(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent = find_agent(request, slug)
    frame: dict[str, Any] = {"agent": agent, "tab": "slack"}
    if not (chosen := _find_channel(request, agent)):
        return show(request, "slack/setup", f"Slack for {slug}", **frame)
    form = TokensForm(request.POST if request.method == "POST" else None, chosen)
    if form.is_bound:
        require(request, CHANGE_SECRETS)
        if form.is_valid() and _save(request, slug, form):
            return redirect(f"{request.path}?channel={chosen.id}&check#checks")
    dev = request.GET.get("env", "dev" if get_config().dev else "prod") == "dev"
    made = manifest(chosen.project, chosen.channel.settings, dev=dev)
    return show(
        request,
        "slack/setup",
        f"Slack for {slug}",
        status=400 if form.errors else 200,
        chosen=chosen,
        ids=list(slack_channels(chosen.project)),
        dev=dev,
        manifest=display.as_json(made),
        creation_link=creation_link(made),
        form=form,
        check_now="check" in request.GET and not form.is_bound,
        **frame,
    )


def status(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, VIEW)
    agent = find_agent(request, slug)
    context = {"agent": agent, "chosen": _find_channel(request, agent)}
    return render(request, "hosting/slack/status.html", context)


@require_POST
def check(request: HttpRequest, slug: str) -> HttpResponse:
    require(request, CHANGE_SECRETS)
    if not (chosen := _find_channel(request, find_agent(request, slug))):
        raise Http404

    async def answer() -> HttpResponse:
        checks = await diagnose(chosen.project, chosen.channel.settings)
        response = HttpResponse(render_to_string("hosting/slack/checks.html", {"checks": checks}))
        add_never_cache_headers(response)
        return response

    return Later(answer)


def _find_channel(request: HttpRequest, agent: AgentSummary) -> _ChosenChannel | None:
    found = slack_channels(agent.project) if agent.project else {}
    if not (agent.project and found):
        return None
    name = request.GET.get("channel", next(iter(found)))
    if name not in found:
        raise Http404
    return _ChosenChannel(agent.project, name, found[name])


def _save(request: HttpRequest, slug: str, form: TokensForm) -> bool:
    given = {name: token for name, token in form.cleaned_data.items() if token}
    try:
        actions.set_secrets(slug, given, principal(request))
    except Refusal as refusal:
        add_refusal(form, refusal)
        return False
    messages.success(request, f"Saved {' and '.join(given)}." if given else "Nothing was changed.")
    return True
