"""The two sources that a browser can give: an agent's description, and a Git repository."""

from itertools import zip_longest
from typing import Any

from django import forms
from pydantic import BaseModel, ValidationError
from unfold import widgets

from agentserve.console.hosting.base import sentence
from agentserve.console.hosting.forms.fields import line, password, tick
from agentserve.console.hosting.forms.policy_fields import policy_as_typed
from agentserve.console.stale_forms import KeepsOthersChanges
from agentserve.deployments import actions
from agentserve.deployments.change_steps import ConfinementChoice, Deployed
from agentserve.deployments.form import (
    AgentForm,
    ScheduleForm,
    ServerForm,
    SkillForm,
    ToolPolicyForm,
)
from agentserve.deployments.models import Deployment, Source
from agentserve.loader.folder import slug_fault
from agentserve.sdk.agent import BUILTIN_TOOLS, DEFAULT_TOOLS, PROVIDERS, Limits
from agentserve.sdk.users import Users
from agentserve.sdk.validation.git_urls import has_password
from agentserve.text.error_hints import reason

_PRICED = ("input", "output")


def _limit(kind: type[forms.IntegerField], label: str, default: object) -> forms.IntegerField:
    widget = widgets.UnfoldAdminIntegerFieldWidget({"placeholder": default or "No limit"})
    return kind(label=label, required=False, widget=widget)


def _defaulted(kind: type[forms.IntegerField], label: str, option: str) -> forms.IntegerField:
    return _limit(kind, label, Limits.model_fields[option].default)


def _tools(**options: Any) -> forms.MultipleChoiceField:
    choices = [(name, name) for name in BUILTIN_TOOLS]
    return forms.MultipleChoiceField(choices=choices, required=False, **options)


class _Rows(forms.Widget):
    """Any number of rows, each as several fields of the page. An empty one is left out."""

    def __init__(self, kind: str, shape: type[BaseModel]) -> None:
        super().__init__()
        self.kind, self.shape = kind, shape

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[dict[str, str]]:
        fields = list(self.shape.model_fields)
        rows = zip_longest(
            *(data.getlist(f"{self.kind}_{field}") for field in fields), fillvalue=""
        )
        return [dict(zip(fields, row, strict=True)) for row in rows if "".join(row).strip()]


class SourceForm(KeepsOthersChanges, forms.Form):
    """With `initial` values it edits an agent. With None, it makes a new one."""

    slug = line("Slug", "The agent's place in its URL. It never changes.", "support", required=True)

    def __init__(self, data: Any, initial: dict[str, Any] | None) -> None:
        super().__init__(data, initial=initial)
        if initial is not None:
            del self.fields["slug"]

    def clean_slug(self) -> str:
        slug: str = self.cleaned_data["slug"]
        if fault := slug_fault(slug):
            raise forms.ValidationError(sentence(fault))
        if taken := Deployment.objects.filter(slug__iexact=slug).first():
            raise forms.ValidationError(f"{taken} exists already. Edit it, or choose another slug.")
        return slug


class DescriptionForm(SourceForm):
    name = line("Name", "What people see. Empty means the slug.")
    description = line("Description")
    instructions = forms.CharField(
        help_text="What the agent should do, and how. The model reads this on every turn.",
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 10}),
    )
    model = line(
        "Model",
        f"PROVIDER:NAME, with one of {', '.join(PROVIDERS)}. Empty means the server's default.",
    )
    base_url = line("Base URL", "Empty means the provider's.", "http://localhost:11434/v1")
    api_key = line("Name of the key", "The secret that holds this host's key.", "TEAM_API_KEY")
    headers = forms.CharField(
        required=False,
        help_text="Sent to the model's host, one on each line. Name a secret as ${NAME}.",
        widget=widgets.UnfoldAdminTextareaWidget({"rows": 2, "placeholder": "X-Team: support"}),
    )
    price_input = _limit(forms.FloatField, "US dollars a million input tokens", "The list price")
    price_output = _limit(forms.FloatField, "US dollars a million output tokens", "The list price")
    tools = _tools(initial=list(DEFAULT_TOOLS))
    approve_tools = _tools()
    approvals = forms.Field(required=False, widget=_Rows("approval", ToolPolicyForm))
    skills = forms.Field(required=False, widget=_Rows("skill", SkillForm))
    connections = forms.Field(required=False, widget=_Rows("connection", ServerForm))
    schedules = forms.Field(required=False, widget=_Rows("schedule", ScheduleForm))
    slack = tick("Answer in Slack")
    slack_approvers = line(
        "Approvers in Slack", "The member IDs of those who may press Approve and Deny.", "U0123ABCD"
    )
    users_secret = line(
        "Name of the signing secret", "For JWTs that you sign with HS256.", "SHOP_SIGNING_KEY"
    )
    users_issuer = line("Issuer", "An OpenID Connect provider.", "https://id.example.com")
    users_audience = line("Audience", "The aud of the issuer's tokens.")
    users_visitors = tick("Let anonymous visitors chat")
    origins = line("Origins", "The sites whose pages may call the agent.", "https://shop.example")
    steps = _defaulted(forms.IntegerField, "Model calls a turn", "steps")
    seconds = _defaulted(forms.FloatField, "Seconds a turn", "seconds")
    usd_per_session = _limit(forms.FloatField, "US dollars a session", None)
    usd_per_month = _limit(forms.FloatField, "US dollars a month", None)
    turns_per_user_minute = _defaulted(
        forms.IntegerField, "Turns a minute for each end user", "turns_per_user_minute"
    )
    chars_per_user_message = _defaulted(
        forms.IntegerField, "Characters in an end user's message", "chars_per_user_message"
    )
    usd_per_user_day = _limit(forms.FloatField, "US dollars a day for each end user", None)
    usd_per_visitor_day = _defaulted(
        forms.FloatField, "US dollars a day for each visitor", "usd_per_visitor_day"
    )
    usd_all_visitors_day = _defaulted(
        forms.FloatField, "US dollars a day for all visitors", "usd_all_visitors_day"
    )
    memory_mb = _defaulted(forms.IntegerField, "MB of memory", "memory_mb")
    max_running_turns = _limit(forms.IntegerField, "Turns running at once", "The server's limit")

    @staticmethod
    def as_typed(values: dict[str, Any]) -> dict[str, Any]:
        """Turn the stored fields into what the page's fields hold."""
        limits = values.get("limits", {})
        values = values | {
            f"price_{kind}": usd for kind, usd in (values.get("price") or {}).items()
        }
        values = values | {"slack_approvers": ", ".join(values.get("slack_approvers", ()))}
        values |= {f"users_{name}": each for name, each in (values.get("users") or {}).items()}
        for rows in ("approvals", "connections"):
            values[rows] = [row | policy_as_typed(row) for row in values.get(rows, ())]
        values["headers"] = "\n".join(map(": ".join, (values.get("headers") or {}).items()))
        values["origins"] = ", ".join(values.get("origins", ()))
        return values | {name: str(n).removesuffix(".0") for name, n in limits.items() if n}

    def tool_rows(self) -> list[tuple[str, bool, bool]]:
        used, gated = self["tools"].value() or (), self["approve_tools"].value() or ()
        return [(name, name in used, name in gated) for name in BUILTIN_TOOLS]

    def clean_slack_approvers(self) -> list[str]:
        return str(self.cleaned_data["slack_approvers"]).replace(",", " ").split()

    def clean_headers(self) -> dict[str, str]:
        lines = [each for each in self.cleaned_data["headers"].splitlines() if each.strip()]
        pairs = [each.partition(":") for each in lines]
        if not all(colon for _, colon, _ in pairs):
            raise forms.ValidationError("Write each header as Name: value.")
        return {name.strip(): value.strip() for name, _, value in pairs}

    def clean_origins(self) -> list[str]:
        return str(self.cleaned_data["origins"]).replace(",", " ").split()

    def clean(self) -> None:
        given = {k: v for k, v in self.cleaned_data.items() if k != "slug" and v is not None}
        limits = {name: given.pop(name) for name in Limits.model_fields if name in given}
        price = {kind: given.pop(f"price_{kind}") for kind in _PRICED if f"price_{kind}" in given}
        users = {name: given.pop(f"users_{name}", None) for name in Users.model_fields}
        given["users"] = {name: each for name, each in users.items() if each} or None
        if len(price) == len(_PRICED):
            given["price"] = price
        elif price:
            self.add_error("price_output", "Give both prices, or neither.")
        try:
            self.described = AgentForm.model_validate(given | {"limits": limits})
        except ValidationError as invalid:
            for error in invalid.errors():
                field = next((str(part) for part in error["loc"] if part in self.fields), None)
                if error["loc"][:1] == ("price",):
                    field = "price_output" if "output" in error["loc"] else "price_input"
                elif error["loc"][:1] == ("users",):
                    field = f"users_{(*error['loc'], 'audience')[1]}"
                # What was refused may be a credential.
                if field in ("api_key", "base_url", "headers", "users_secret"):
                    self.data = self.data.copy()  # type: ignore[attr-defined]
                    self.data[field] = ""
                if field and isinstance(self.fields[field].widget, _Rows) and error["loc"][1:]:
                    rows, row, *part = error["loc"]
                    place = [f"{str(rows).removesuffix('s')} {int(row) + 1}", *map(str, part[:1])]
                    self.add_error(field, sentence(f"{', '.join(place)}: {reason(error)}"))
                elif field not in self.errors:
                    self.add_error(field, sentence(reason(error)))


class GitForm(SourceForm):
    url = line("Repository URL", example="https://github.com/acme/agents", required=True)
    ref = line("Ref", "A branch, a tag or a commit. Empty means the default branch.")
    subfolder = line("Subfolder", "The folder that holds agent/. Empty means the top.")
    credential = password(
        "Credential", "For a private repository: a token, or user:password. It is never shown."
    )
    forget_credential = tick("Remove the stored credential")
    gate = tick("Go live only after the smoke evals pass")

    def __init__(self, data: Any, deployment: Deployment | None) -> None:
        super().__init__(data, self._current(deployment) if deployment else None)
        if deployment and deployment.git_credential:
            kept = "One is stored. Leave this empty to keep it; a new URL drops it."
            self.fields["credential"].help_text = kept
        else:
            del self.fields["forget_credential"]
        if self.data.get("credential"):
            self.fields["credential"].help_text = "Give it again: it is never sent back."

    def _current(self, deployment: Deployment) -> dict[str, Any]:
        last = deployment.latest_from(Source.GIT)
        values: dict[str, Any] = {"gate": deployment.gate}
        if last:
            values |= {"url": last.git_url, "ref": last.git_ref, "subfolder": last.git_subfolder}
        return values

    def clean(self) -> None:
        if has_password(self.data.get("url", "").strip()):
            # The action refuses this URL, and the page that says so must not repeat it.
            self.data = {name: self.data[name] for name in self.data if name != "url"}

    def deploy(self, slug: str, actor: str, choice: ConfinementChoice) -> Deployed:
        given = self.cleaned_data
        credential = given["credential"] or ("" if given.get("forget_credential") else None)
        origin = given["url"], given["ref"], given["subfolder"]
        return actions.deploy_git(slug, actor, *origin, credential, given["gate"], choice=choice)
