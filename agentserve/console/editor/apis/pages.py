"""The pages that list, add, change and remove a draft's APIs."""

from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agentserve.console.editor.apis.base_form import ApiForm
from agentserve.console.editor.apis.draft_api import DraftApi, names_in
from agentserve.console.editor.apis.request_form import PLACES, TYPES, RequestForm
from agentserve.console.editor.apis.settings_form import SettingsForm
from agentserve.console.editor.apis.source_form import SourceForm, only_naming
from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.hosting.base import CHANGE_SECRETS, add_refusal
from agentserve.console.pages import principal, require
from agentserve.deployments.models import Draft
from agentserve.harness.apis.addresses import AddressRules
from agentserve.secrets.actions import set_secrets
from agentserve.web.errors import Refusal

TAB = "editor_apis"


def listing(request: HttpRequest, slug: str) -> HttpResponse:
    draft = open_draft(request, slug)
    apis = [DraftApi.find(draft, slug, name) for name in names_in(draft)]
    return show_tab(request, slug, TAB, "apis/list", apis=apis)


def source(request: HttpRequest, slug: str, name: str = "") -> HttpResponse:
    draft = open_draft(request, slug)
    form = SourceForm(request, _found_or_new(draft, slug, name), _taken(draft))
    return _saved(request, form) or _show(request, "source", form)


def by_hand(request: HttpRequest, slug: str, name: str = "", operation: str = "") -> HttpResponse:
    draft = open_draft(request, slug)
    before = _found_or_new(draft, slug, name)
    if operation and operation not in before.api.requests:
        raise Http404
    if operation and "remove" in request.POST:
        return _remove_request(request, before, operation)
    form = RequestForm(request, before, _taken(draft), operation)
    return _saved(request, form) or _show(request, "request", form, types=TYPES, places=PLACES)


def settings(request: HttpRequest, slug: str, name: str) -> HttpResponse:
    found = DraftApi.find(open_draft(request, slug), slug, name)
    form = SettingsForm(request, found)
    return _saved(request, form) or _show(request, "api", form, warnings=_warnings(found))


@require_POST
def remove(request: HttpRequest, slug: str, name: str) -> HttpResponse:
    DraftApi.find(open_draft(request, slug), slug, name).remove(principal(request))
    messages.success(request, f"Removed {name} from the draft.")
    return redirect(f"admin:{TAB}", slug)


def _found_or_new(draft: Draft, slug: str, name: str) -> DraftApi:
    return DraftApi.find(draft, slug, name) if name else DraftApi(slug, "", {})


def _taken(draft: Draft) -> list[str]:
    servers = [each["name"] for each in draft.form.get("connections", ())]
    return [*names_in(draft), *servers]


def _saved(request: HttpRequest, form: ApiForm) -> HttpResponse | None:
    if not form.is_valid():
        return None
    try:
        changed = form.changed()
        with transaction.atomic():
            changed.save(principal(request))
            if isinstance(form, SettingsForm) and form.new_secrets:
                require(request, CHANGE_SECRETS)
                set_secrets(changed.slug, form.new_secrets, principal(request))
    except Refusal as refusal:
        if refusal.status == 409:
            form.data = request.POST.copy()
            form.data["seen"] = form.before.digest
            advice = "Open the page in a new tab to see the change, or save again to replace it."
            form.add_error(None, f"{refusal} {advice}")
        else:
            add_refusal(form, refusal)
        return None
    messages.success(request, f"Saved {changed.name} in the draft.")
    return redirect("admin:editor_api", changed.slug, changed.name)


def _show(request: HttpRequest, page: str, form: ApiForm, **context: Any) -> HttpResponse:
    api, status = form.before, 400 if form.errors else 200
    return show_tab(request, api.slug, TAB, f"apis/{page}", status, form=form, api=api, **context)


def _remove_request(request: HttpRequest, before: DraftApi, operation: str) -> HttpResponse:
    requests = {k: each for k, each in before.settings["requests"].items() if k != operation}
    if not (requests or before.document):
        return remove(request, before.slug, before.name)
    others = [name for name in before.tools.inputs if name != operation]
    left = only_naming(before.settings | {"requests": requests}, others)
    try:
        replace(before, settings=left).save(principal(request))
        messages.success(request, f"Removed {operation} from the draft.")
    except Refusal as refusal:
        messages.error(request, f"{operation} was not removed. {refusal}")
    return redirect("admin:editor_api", before.slug, before.name)


def _warnings(found: DraftApi) -> list[str]:
    """It looks no name up, so it knows a private address only by its text."""
    api, url = found.api, urlsplit(found.catalogue.base_url)
    warnings = [f"The secret {n} is not set." for n in api.secret_names if n not in found.secrets]
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    with suppress(ValueError):
        address = "127.0.0.1" if host == "localhost" else host
        warnings.append(AddressRules(api.private_hosts).address_refusal(host, port, address))
    if url.scheme == "http" and api.credential_texts and not api.private_hosts:
        warnings.append("The base URL starts with http://, so the key is sent unencrypted.")
    return [each for each in warnings if each]
