"""The form for an API's operations, sign-in, fixed fields and approvals."""

import re
from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpRequest
from pydantic import ValidationError

from agentserve.console.editor.apis import auth_fields
from agentserve.console.editor.apis.base_form import PRIVATE, ApiForm, checked_url, choice, lines
from agentserve.console.editor.apis.draft_api import DraftApi, Settings
from agentserve.console.hosting.base import sentence
from agentserve.console.hosting.forms.fields import line, password, tick
from agentserve.console.hosting.forms.policy_fields import policy_as_typed
from agentserve.deployments.form import APPROVAL_RULES, PolicyFields
from agentserve.secrets.actions import list_secrets
from agentserve.text.error_hints import reason
from agentserve.web.errors import Refusal

_APPROVAL = [
    ("writes", "Operations that change something: all but GET and HEAD"),
    ("all", "Every operation"),
    ("named", "The operations that I mark above"),
    ("none", "No operation"),
]
_CREDENTIAL = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
_NEEDED = {"header": ["key_name"], "query": ["key_name"], "oauth": ["client_id"]}


class SettingsForm(ApiForm):
    base_url = line("Base URL", required=True)
    private = tick(PRIVATE)
    auth = choice("Authentication", auth_fields.KINDS)
    key_name = line("Name of the header or query key", example="X-Api-Key")
    username = line("User name", "Leave it empty if the API takes its key as the user name.")
    token_url = line("Token URL", example="https://shop.example/oauth/token")
    client_id = line("Client id")
    scopes = line("Scopes", "With spaces between. Many APIs need none.")
    audience = line("Audience", "Only if the provider asks for one.")
    credential = password("Key, password or client secret", "It is stored encrypted.")
    fixed = lines(
        "Fixed fields",
        "One on each line. The server sets them, and the model cannot see or change them. "
        "${user.id} is the customer who is chatting.",
        "customer_id = ${user.id}",
    )
    headers = lines("Other headers", "One on each line.", "Api-Version: 2")
    share_files = tick("Give the user any file that the API answers with")
    approval = choice("Needs approval", _APPROVAL)

    def __init__(self, request: HttpRequest, before: DraftApi) -> None:
        saved = before.settings
        rule = saved.get("needs_approval", "writes")
        initial = {
            "base_url": saved["base_url"],
            "fixed": "\n".join(
                f"{name} = {value}" for name, value in saved.get("fixed", {}).items()
            ),
            "share_files": saved.get("share_files", False),
            "approval": next((k for k, value in APPROVAL_RULES.items() if value == rule), "named"),
        }
        super().__init__(request, before, initial | auth_fields.auth_as_typed(saved))
        self.ticked, self.gated = set(saved["tools"]), set(rule if isinstance(rule, list) else ())
        self.policy = policy_as_typed(saved.get("approval_policy", {}))
        self.new_secrets: dict[str, str] = {}
        if self.is_bound:
            # The page's script sends many ticks as one field, since Django limits their number.
            self.ticked, self.gated = (
                set(" ".join(request.POST.getlist(name)).split()) for name in ("tools", "gated")
            )
            self.policy = {name: request.POST.get(f"policy_{name}", "") for name in self.policy}
        if self.data.get("credential"):
            self.fields["credential"].help_text = "Give it again: it is never sent back."
        elif self.initial["auth"] != "none":
            kept = "Leave this empty to keep the stored one. A new one goes live when you publish."
            self.fields["credential"].help_text = kept

    def clean_base_url(self) -> str:
        return checked_url(self.cleaned_data["base_url"], base=True)

    def clean_token_url(self) -> str:
        return (
            checked_url(self.cleaned_data["token_url"]) if self.data.get("auth") == "oauth" else ""
        )

    def clean_fixed(self) -> dict[str, str]:
        return _pairs(self.cleaned_data["fixed"], "=", "customer_id = ${user.id}")

    def clean_headers(self) -> dict[str, str]:
        headers = _pairs(self.cleaned_data["headers"], ":", "Api-Version: 2")
        for name, value in headers.items():
            if _CREDENTIAL.search(name) and "${" not in value:
                cure = "give it under Authentication, or name a secret, as in ${NAME}"
                raise forms.ValidationError(f"Others can read this value of {name}, so {cure}.")
        return headers

    def clean(self) -> None:
        given = self.cleaned_data
        for name in _NEEDED.get(given.get("auth", ""), ()):
            if not given.get(name):
                self.add_error(name, "This field is required.")
        if given.get("approval") == "named" and not self.gated:
            self.add_error("approval", "Mark at least one operation.")
        if not given.get("credential", "").isprintable():
            self.add_error("credential", "It must be one line of text. Copy it again.")

    def changed(self) -> DraftApi:
        given, before = self.cleaned_data, self.before
        names = [each.name for each in before.catalogue.operations]
        gated = [name for name in names if name in self.gated]
        auth = self._auth()
        settings = {
            "openapi": before.settings.get("openapi"),
            "base_url": given["base_url"],
            **auth,
            "headers": given["headers"] | auth.get("headers", {}),
            "fixed": given["fixed"],
            "share_files": given["share_files"],
            "approval_policy": {} if given["approval"] == "none" else self._checked_policy(),
            "requests": before.settings.get("requests"),
        }
        settings = {key: value for key, value in settings.items() if value} | {
            "private_hosts": self.private_hosts(given["base_url"], given["token_url"]),
            "needs_approval": APPROVAL_RULES.get(given["approval"], gated),
            "tools": [name for name in names if name in self.ticked],
        }
        return replace(before, settings=settings, digest=given["seen"])

    def _auth(self) -> Settings:
        given = dict(self.cleaned_data)
        if given["auth"] == "none":
            return {}
        scheme, value = auth_fields.split_scheme(given["auth"], given["credential"])
        if not value:
            scheme = self.initial.get("scheme", "")
        if (given["auth"], given["key_name"], scheme) == ("header", "Authorization", "Bearer "):
            given["auth"] = "bearer"
        return auth_fields.auth_settings(given, self._secret(given, value), scheme)

    def _secret(self, given: dict[str, Any], value: str) -> str:
        before = self.before
        stored = {each.name for each in list_secrets(before.slug)}
        if value:
            name = auth_fields.new_secret_name(before.name, given, stored)
            self.new_secrets[name] = value
            return name
        # After a rollback or a discard, the draft's key is not the newest one.
        for names in (stored.intersection(before.api.secret_names), stored):
            if kept := auth_fields.last_secret_name(before.name, given, names):
                return kept
        why = "none is stored for this host and this kind of authentication"
        raise Refusal("invalid_request", f"credential: give it, since {why}")

    def _checked_policy(self) -> dict[str, Any]:
        try:
            return PolicyFields.model_validate(self.policy).policy()
        except ValidationError as invalid:
            why = sentence(reason(invalid.errors()[0]))
            raise Refusal("invalid_request", f"approval: its policy has a fault. {why}") from None


def _pairs(text: str, separator: str, example: str) -> dict[str, str]:
    pairs = {}
    for typed in filter(str.strip, text.splitlines()):
        name, _, value = map(str.strip, typed.partition(separator))
        if not (name and value) or name in pairs:
            raise forms.ValidationError(f"Write each name once, on a line such as {example}")
        is_quoted = len(value) > 2 and value[0] == value[-1] == '"'
        pairs[name] = value[1:-1] if is_quoted else value
    return pairs
