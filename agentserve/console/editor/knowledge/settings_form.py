"""The form behind a draft's `knowledge.toml`."""

from typing import Any

import tomli_w
from django import forms
from pydantic import ValidationError
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextInputWidget

from agentserve.console.hosting.base import sentence
from agentserve.loader.declarations.knowledge import KnowledgeSettings, languages
from agentserve.providers.embeddings import names_a_folder
from agentserve.sdk.validation.git_urls import has_password
from agentserve.text.error_hints import reason


def _text(label: str, help_text: str) -> forms.CharField:
    widget = UnfoldAdminTextInputWidget
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=500, widget=widget
    )


class SettingsForm(forms.Form):
    language = forms.ChoiceField(
        choices=lambda: [(name, name.title()) for name in languages()],
        widget=UnfoldAdminSelectWidget,
        help_text="Its word forms match each other, as refund and refunded do. "
        "Words of every other language are found too.",
    )
    embedding = _text(
        "Embedding model",
        "Also finds passages that use other words. Write local: for a small English model on this "
        "server, or a provider's, such as openai:text-embedding-3-small.",
    )
    base_url = _text("Its base URL", "Only for a server other than the provider's own.")
    api_key = _text("Its key's secret", "The name of a secret. Leave it empty for the usual key.")
    reranker = _text(
        "Reranker",
        "Reads the best passages again to order them, which adds about a second to a search. "
        "Write local: for a small English model on this server.",
    )

    @staticmethod
    def initial_from(written: dict[str, Any]) -> dict[str, Any]:
        model = written.get("embedding", {})
        return {"language": "english", **written, **model, "embedding": model.get("id")}

    def clean(self) -> None:
        if self.errors:
            return
        if has_password(self.cleaned_data["base_url"]):
            self.add_error("base_url", "Others see this form, so keep the password in a secret.")
            return
        try:
            settings = KnowledgeSettings.model_validate(self._written())
        except ValidationError as invalid:
            for error in invalid.errors():
                field = [name for name in error["loc"] if name in self.fields][-1]
                self.add_error(str(field), sentence(reason(error)))
            return
        for name, model in (("embedding", settings.embedding), ("reranker", settings.reranker)):
            if model and names_a_folder(model):
                self.add_error(name, "Name a Hugging Face repository, as in local:OWNER/NAME.")

    def text(self) -> str:
        return tomli_w.dumps(self._written())

    def _written(self) -> dict[str, Any]:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        model = {name: given.pop(name) for name in ("base_url", "api_key") if name in given}
        if "embedding" in given:
            given["embedding"] = {"id": given["embedding"], **model}
        return given
