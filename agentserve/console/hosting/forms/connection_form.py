"""The form for an MCP connection that is made once and attached to agents."""

from typing import Any

from django import forms
from pydantic import ValidationError
from unfold import widgets

from agentserve.catalog import catalog
from agentserve.connections import actions
from agentserve.connections.models import SharedConnection
from agentserve.connections.registry import CREDENTIAL
from agentserve.console.hosting.base import sentence
from agentserve.console.hosting.forms.fields import line, password, tick
from agentserve.console.hosting.forms.policy_fields import policy_as_typed
from agentserve.console.stale_forms import KeepsOthersChanges
from agentserve.deployments.form import APPROVAL_RULES, PolicyFields
from agentserve.text.error_hints import reason

_REFERENCE = f"${{{CREDENTIAL}}}"
_AUTH = [("none", "None"), ("header", "A key in a header"), ("oauth", "OAuth")]
_APPROVAL = [
    ("writes", "Tools that are not marked read-only"),
    ("all", "Every tool"),
    ("named", "The tools named below, and those marked destructive"),
    ("none", "No tool"),
]


def _choice(label: str, choices: list[tuple[str, str]]) -> forms.ChoiceField:
    widget, required = widgets.UnfoldAdminSelectWidget, "" not in dict(choices)
    return forms.ChoiceField(label=label, choices=choices, widget=widget, required=required)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


class ConnectionForm(KeepsOthersChanges, forms.Form):
    name = line("Name", "It starts the name of each of its tools.", "linear", required=True)
    url = line("URL", example="https://mcp.example.com/mcp", required=True)
    description = line("Description", "What it is for. The model reads this when it searches.")
    auth = _choice("Authentication", _AUTH)
    header = line("Header", example="Authorization")
    client_id = line("Client id", "Empty means that a client is registered at the first sign-in.")
    issuer = line("Issuer", "The authorization server that gave the client id.")
    scopes = line("Scopes", "Empty means those that the server suggests.")
    credential = password(
        "Credential", "The header's whole value, such as Bearer KEY, or the client's secret."
    )
    tools = line("Allowed tools", "Names, or patterns such as list_*. Empty means all.")
    approval = _choice("Needs approval", _APPROVAL)
    gated = line("Tools that need approval", "Names, or patterns such as delete_*.")
    when = line("Only when", "A condition on the input. Empty means every call.", "cents > 5000")
    by = _choice("Who decides", [("", "Staff"), ("user", "The user who asked")])
    groups = line("Groups", "With commas between. Empty means anyone who may approve.", "finance")
    count = line("People who must approve", example="1")
    editable = line("Fields that they may change", "With commas between.")
    wait = _choice(
        "Meanwhile", [("", "The conversation waits"), ("false", "The conversation goes on")]
    )
    describe = line("Sentence for the card", "{name} stands for a field of the input.")
    search = tick("Offer a search instead of each tool, for a server with very many")
    agents = forms.MultipleChoiceField(
        label="Attached to", required=False, widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget
    )

    def __init__(self, data: Any, row: SharedConnection | None) -> None:
        super().__init__(data, initial=_current(row) if row else None)
        self.row = row
        slugs = sorted({*catalog.mounts, *(row.agents if row else ())})
        self.fields["agents"].choices = [(slug, slug) for slug in slugs]  # type: ignore[attr-defined]
        if row:
            del self.fields["name"]
        if self.data.get("credential"):
            self.fields["credential"].help_text = "Give it again: it is never sent back."
        elif row and row.credential:
            self.fields["credential"].help_text = "One is stored. Leave this empty to keep it."

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("approval") == "named" and not given.get("gated"):
            self.add_error("gated", "Name at least one tool.")
        self.policy: dict[str, Any] = {}
        # The page hides the policy while no tool needs approval.
        if given.get("approval") != "none":
            typed = {name: given.get(name, "") for name in PolicyFields.model_fields}
            try:
                self.policy = PolicyFields.model_validate(typed).policy()
            except ValidationError as invalid:
                for error in invalid.errors():
                    self.add_error(str(error["loc"][0]), sentence(reason(error)))
        credential = given.get("credential", "")
        if len(credential) > 32_768 or not (credential.isascii() and credential.isprintable()):
            self.add_error("credential", "It must be one line of ASCII. Copy it again.")

    def save(self, actor: str) -> str:
        given = self.cleaned_data
        settings = {
            "url": given["url"],
            "description": given["description"] or None,
            "tools": _words(given["tools"]) or None,
            "needs_approval": APPROVAL_RULES.get(given["approval"], _words(given["gated"])),
            "advertise_tools": not given["search"],
        }
        if self.policy:
            settings["approval_policy"] = self.policy
        if given["auth"] == "header":
            settings["headers"] = {given["header"] or "Authorization": _REFERENCE}
        elif given["auth"] == "oauth":
            settings["oauth"] = self._oauth()
        name: str = self.row.name if self.row else given["name"]
        actions.save(name, settings, given["credential"], given["agents"], actor, new=not self.row)
        return name

    def _oauth(self) -> dict[str, Any]:
        given = self.cleaned_data
        before = self.row.settings.get("oauth", {}) if self.row else {}
        kept = before.get("client_secret") and before["client_id"] == given["client_id"]
        return {
            "client_id": given["client_id"] or None,
            "client_secret": _REFERENCE if given["credential"] or kept else None,
            "issuer": given["issuer"] or None,
            "scopes": _words(given["scopes"]) or None,
        }


def _current(row: SharedConnection) -> dict[str, Any]:
    settings = row.settings
    oauth, headers = settings.get("oauth", {}), settings.get("headers", {})
    rule = settings["needs_approval"]
    return {
        "url": settings["url"],
        "description": settings["description"],
        "auth": "oauth" if oauth else "header" if headers else "none",
        "header": next(iter(headers), ""),
        "client_id": oauth.get("client_id"),
        "issuer": oauth.get("issuer"),
        "scopes": " ".join(oauth.get("scopes") or ()),
        "tools": " ".join(settings["tools"] or ()),
        "approval": next(
            (word for word, value in APPROVAL_RULES.items() if value == rule), "named"
        ),
        "gated": " ".join(rule) if isinstance(rule, list) else "",
        **policy_as_typed(settings.get("approval_policy", {})),
        "search": not settings["advertise_tools"],
        "agents": row.agents,
    }
