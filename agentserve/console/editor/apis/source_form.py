"""The form that adds an API, or gives one a new document."""

from dataclasses import replace

from django import forms
from django.http import HttpRequest
from unfold import widgets

from agentserve.console.editor.apis.base_form import PRIVATE, ApiForm, checked_url, choice
from agentserve.console.editor.apis.draft_api import DraftApi, Settings
from agentserve.console.hosting.base import sentence
from agentserve.console.hosting.forms.fields import line, tick
from agentserve.harness.apis.addresses import AddressRules
from agentserve.harness.apis.catalogue import description_of, documented_url, fetch_document
from agentserve.harness.apis.document import MAX_DOCUMENT_BYTES, DocumentError
from agentserve.harness.apis.tools import MAX_ADVERTISED
from agentserve.sdk.connections import CONNECTION_NAME, NAME_RULE
from agentserve.web.errors import Refusal

SOURCES = [("url", "The URL of an OpenAPI document"), ("file", "An OpenAPI file")]


class NamedForm(ApiForm):
    """It has the fields of a new API, and drops them for one that exists."""

    name = line("Name", "It starts the name of each of its tools.", "shop", required=True)
    base_url = line("Base URL", "", "https://shop.example/api")

    def for_new_api(self, taken: list[str]) -> None:
        self._taken = [name.lower() for name in taken]
        if self.before.name:
            del self.fields["name"], self.fields["base_url"]

    def clean_name(self) -> str:
        if not CONNECTION_NAME.fullmatch(name := self.cleaned_data["name"]):
            raise forms.ValidationError(sentence(NAME_RULE))
        if name.lower() in self._taken:
            raise forms.ValidationError("The agent has an API or an MCP server of this name.")
        return str(name)

    def clean_base_url(self) -> str:
        text = self.cleaned_data["base_url"]
        return checked_url(text, base=True) if text else ""

    def begun(self, base_url: str) -> DraftApi:
        if self.before.name:
            return replace(self.before, digest=self.cleaned_data["seen"])
        hosts = self.private_hosts(base_url)
        settings = {"base_url": base_url, "private_hosts": hosts, "tools": []}
        return DraftApi(self.before.slug, self.cleaned_data["name"], settings)


class SourceForm(NamedForm):
    source = choice("Read it from", SOURCES)
    url = line("Document URL", "A copy is kept.", "https://shop.example/openapi.json")
    file = forms.FileField(
        label="Document",
        required=False,
        help_text="OpenAPI 3.0 or 3.1, in JSON or YAML.",
        widget=widgets.UnfoldAdminFileFieldWidget({"accept": ".json,.yaml,.yml"}),
    )
    private = tick(PRIVATE)
    field_order = ["name", "source", "url", "file", "base_url", "private"]

    def __init__(self, request: HttpRequest, before: DraftApi, taken: list[str]) -> None:
        super().__init__(request, before)
        self.fields["base_url"].help_text = "Where calls go. Empty means what the document says."
        self.for_new_api(taken)

    def clean_url(self) -> str:
        return checked_url(self.cleaned_data["url"]) if self.data.get("source") == "url" else ""

    def changed(self) -> DraftApi:
        given = self.cleaned_data
        try:
            found = description_of(content := self._content())
        except DocumentError as error:
            raise Refusal("invalid_request", f"{given['source']}: {error}") from None
        base_url = self.before.settings.get("base_url") or given["base_url"]
        if not (base_url := base_url or documented_url(found.server, given["url"])):
            raise Refusal("invalid_request", "base_url: the document does not say it, so give it")
        begun = self.begun(base_url)
        settings = {**begun.settings, "openapi": begun.document_name(content)}
        names = [
            each.name
            for each in replace(begun, settings=settings, document=content).catalogue.operations
        ]
        if not self.before.name and len(names) <= MAX_ADVERTISED:
            settings["tools"] = names
        return replace(begun, settings=only_naming(settings, names), document=content)

    def _content(self) -> bytes:
        if url := self.cleaned_data["url"]:
            return fetch_document(url, AddressRules(self.private_hosts(url)))
        if not (upload := self.cleaned_data["file"]):
            raise DocumentError("Choose a file.")
        return bytes(upload.read(MAX_DOCUMENT_BYTES + 1))


def only_naming(settings: Settings, names: list[str]) -> Settings:
    """The settings, less the ticks of operations that are gone."""
    ticks = {k: v for k in ("tools", "needs_approval") if isinstance(v := settings.get(k), list)}
    return settings | {key: [n for n in ticked if n in names] for key, ticked in ticks.items()}
