"""What the forms of an API share, such as the consent to private addresses."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import HttpRequest
from pydantic import TypeAdapter, ValidationError
from unfold import widgets

from agentserve.console.editor.apis.draft_api import DraftApi
from agentserve.console.hosting.base import confinement_choice, sentence
from agentserve.sdk.apis import BaseUrl, host_and_port
from agentserve.sdk.connections import check_url
from agentserve.sdk.validation.egress_domains import egress_domain
from agentserve.text.error_hints import reason

PRIVATE = "Allow private addresses, such as a server in the company's network"


def choice(
    label: str, choices: Iterable[tuple[str, str]], help_text: str = ""
) -> forms.ChoiceField:
    widget = widgets.UnfoldAdminSelectWidget
    return forms.ChoiceField(label=label, choices=list(choices), widget=widget, help_text=help_text)


def lines(label: str, help_text: str, example: str = "") -> forms.CharField:
    widget = widgets.UnfoldAdminTextareaWidget({"rows": 2, "placeholder": example})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def checked_url(text: str, *, base: bool = False) -> str:
    try:
        url = TypeAdapter(BaseUrl).validate_python(text) if base else check_url(text)
        egress_domain(host_and_port(url))
    except ValidationError as invalid:
        raise forms.ValidationError(sentence(f"it {reason(invalid.errors()[0])}")) from None
    except ValueError:
        cure = "Give an address that starts with https:// or http://, with no password in it."
        raise forms.ValidationError(cure) from None
    return url


class ApiForm(forms.Form):
    """`before` is the API that is being changed. `changed` gives it as it would then be."""

    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(
        self, request: HttpRequest, before: DraftApi, initial: dict[str, Any] | None = None
    ) -> None:
        data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
        given = {"seen": before.digest, "private": bool(before.settings.get("private_hosts"))}
        super().__init__(data, files, initial=given | (initial or {}))
        self.request, self.before = request, before
        self.may_consent = confinement_choice(request).may_unconfine
        if not self.may_consent:
            self.fields.pop("private", None)

    def changed(self) -> DraftApi:
        raise NotImplementedError

    def private_hosts(self, *urls: str | None) -> list[str]:
        """Consent is given for a host, so it does not follow the API to another."""
        hosts = sorted({egress_domain(host_and_port(url)) for url in urls if url})
        if self.may_consent:
            return hosts if self.cleaned_data.get("private") else []
        return [host for host in hosts if host in self.before.settings.get("private_hosts", ())]
