"""Model providers' keys and base URLs, and the default model, for all agents or for one."""

import asyncio
import os
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from agentserve.console.hosting.agents import find_agent
from agentserve.console.hosting.base import CHANGE_SECRETS, add_refusal, show
from agentserve.console.hosting.forms.fields import line, password, tick
from agentserve.console.hosting.model_settings import model_prices
from agentserve.console.hosting.secrets import warn_if_short
from agentserve.console.pages import principal, require
from agentserve.console.stale_forms import KeepsOthersChanges
from agentserve.hosted_providers import (
    BY_PREFIX,
    BY_URL_NAME,
    DEFAULT_MODEL_NAME,
    HOSTED,
    PLAIN_SETTINGS,
    HostedProvider,
    needing_a_model_name,
    usual_model,
)
from agentserve.masking.maskers import mask
from agentserve.providers.types import ModelError
from agentserve.secrets import actions, model_check
from agentserve.secrets.store import secret_store
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Later

_URL_HELP = "Leave it empty for the provider's own. If you change it, enter the key again."
_CLOUD_KEY_HELP = (
    "Empty means the server's own credentials for this cloud. A confined agent gets those only if "
    "the server's environment has this cloud's endpoint, region or project."
)
_ALWAYS_OPEN = 2  # OpenAI and Anthropic.


class Section(NamedTuple):
    provider: HostedProvider
    fields: list[forms.BoundField]
    is_set: bool
    is_open: bool


class ProvidersForm(KeepsOthersChanges, forms.Form):
    """Empty unsets a value that the page showed, and keeps one that it may not show."""

    def __init__(self, data: Any, slug: str) -> None:
        self.stored = stored = {row.name for row in actions.list_secrets(slug)}
        self.shown = {
            name: text for name in PLAIN_SETTINGS if (text := actions.plain_setting(name, slug))
        }
        super().__init__(data, initial=self.shown)
        fields = {
            DEFAULT_MODEL_NAME: line("Default model", "For agents that name none.", "PROVIDER:NAME")
        }
        fields[DEFAULT_MODEL_NAME].widget.attrs["list"] = "listed-models"
        for each in HOSTED:
            fields[each.key_name] = password("API key", _CLOUD_KEY_HELP if each.cloud_hosts else "")
            fields[each.url_name] = (
                line("Base URL", _URL_HELP, each.default_url)
                if each.default_url or each.settings
                else line("Base URL", "Your resource's endpoint.", "https://NAME.openai.azure.com")
            )
            fields |= {name: line(title, "", example) for name, title, _, example in each.settings}
        self.names = list(fields)
        for name, field in fields.items():
            self.fields[name] = field
            if name in stored and name not in self.shown:
                field.widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
                what = "base URL" if name in BY_URL_NAME else "key"
                self.fields[f"{name}_remove"] = tick(f"Remove the stored {what}")
            if name not in PLAIN_SETTINGS and self.data.get(name):
                field.help_text = "Give it again: it is never sent back."

    def sections(self) -> list[Section]:
        sections = []
        for each in HOSTED:
            names = (each.key_name, each.url_name, *(setting.name for setting in each.settings))
            fields = [field for field in self if field.name.startswith(names)]
            is_set = not self.stored.isdisjoint(names)
            touched = any(field.errors or field.data for field in fields)
            is_open = is_set or touched or each in HOSTED[:_ALWAYS_OPEN]
            sections.append(Section(each, fields, is_set, is_open))
        return sections

    def clean(self) -> None:
        # A URL may hold a credential, and then it is no more sent back than a key is.
        risky = [url for url in BY_URL_NAME if {"@", "?"} & set(self.data.get(url, ""))]
        self.data = {name: self.data[name] for name in self.data if name not in risky}

    def changes(self) -> dict[str, str | None]:
        changes: dict[str, str | None] = {}
        for name in self.names:
            value = self.cleaned_data[name] or None
            if value != self.shown.get(name) or self.cleaned_data.get(f"{name}_remove"):
                changes[name] = value
        return changes


def page(request: HttpRequest, slug: str = "") -> HttpResponse:
    require(request, CHANGE_SECRETS)
    agent = find_agent(request, slug) if slug else None
    form = ProvidersForm(request.POST or None, slug)
    status = 400 if form.errors else 200
    if form.is_valid():
        try:
            return _save(request, slug, form.changes())
        except Refusal as refusal:
            add_refusal(form, refusal)
            status = refusal.status
    model = agent.project.model.id if agent and agent.project else ""
    model = model or form.shown.get(DEFAULT_MODEL_NAME, "")
    return show(
        request,
        "providers",
        f"Model providers of {slug}" if slug else "Model providers",
        status=status,
        agent=agent,
        tab="providers",
        form=form,
        model="" if model.startswith("local:") else model,
        prefixes=BY_PREFIX,
        chosen_prefix=model.partition(":")[0],
        prices=model_prices.stored(slug),
        price_form=model_prices.PriceForm(),
    )


@require_POST
def try_model(request: HttpRequest, slug: str = "") -> HttpResponse:
    require(request, CHANGE_SECRETS)
    model = request.POST.get("model", "")

    async def answer() -> HttpResponse:
        answered, text = await model_check.test_model(model, slug)
        tone = "good" if answered else "bad"
        response = HttpResponse(format_html('<p class="c-alert c-text c-{}">{}</p>', tone, text))
        add_never_cache_headers(response)
        return response

    return Later(answer)


@require_POST
def list_models(request: HttpRequest, slug: str = "") -> HttpResponse:
    require(request, CHANGE_SECRETS)
    prefix = request.POST.get("prefix", "")

    async def answer() -> HttpResponse:
        context: dict[str, object] = {"problem": "Choose a provider."}
        try:
            if prefix in BY_PREFIX:
                models = await model_check.listed_models(prefix, slug)
                context = {"prefix": prefix, "models": models}
        except ModelError as error:
            context = {"problem": mask(str(error))}
        page = await asyncio.to_thread(render_to_string, "hosting/provider_models.html", context)
        response = HttpResponse(page)
        add_never_cache_headers(response)
        return response

    return Later(answer)


def _save(request: HttpRequest, slug: str, changes: dict[str, str | None]) -> HttpResponse:
    if provider := needing_a_model_name(changes):
        merged = {**os.environ, **secret_store.for_agent(slug), **changes}
        after = {name: value for name, value in merged.items() if value}
        if not (DEFAULT_MODEL_NAME in after or usual_model(after)):
            fix = f"Write {next(iter(provider.prefixes))}:NAME, or local: for the local model."
            cause = f"{provider.title} has no default model"
            raise Refusal("invalid_request", f"{DEFAULT_MODEL_NAME}: {cause}. {fix}")
    actions.set_secrets(slug, changes, principal(request))
    messages.success(request, "Saved." if changes else "Nothing was changed.")
    for name, value in changes.items():
        if value:
            warn_if_short(request, name, value)
    return redirect(request.path)
