"""Makes, lists and revokes tokens. A token's value is in one response and nowhere else."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize
from django.utils import timezone
from unfold import widgets

from agentserve.access.models import Token
from agentserve.access.rights import SCOPES
from agentserve.access.tokens import create_token, revoke_tokens
from agentserve.catalog import catalog
from agentserve.console import display
from agentserve.console.admin.base import ReadOnlyAdmin, needs, time_column
from agentserve.console.pages import principal, render_page, require


def _agents() -> list[tuple[str, str]]:
    return [("", "Every agent"), *((slug, slug) for slug in catalog.mounts)]


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=100,
        help_text="Who or what will hold it. Sessions and decisions are recorded under this name.",
        widget=widgets.UnfoldAdminTextInputWidget({"autofocus": True}),
    )
    agent = forms.ChoiceField(
        choices=_agents, required=False, widget=widgets.UnfoldAdminSelectWidget
    )
    scopes = forms.MultipleChoiceField(
        choices=[(scope, f"{scope}: {meaning}") for scope, meaning in SCOPES.items()],
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    groups = forms.ModelMultipleChoiceField(
        Group.objects.order_by("name"),
        required=False,
        help_text="Whose approvals it may decide. In approvals, a token counts as its maker.",
        widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    days = forms.IntegerField(
        label="Days until it expires",
        min_value=1,
        max_value=36500,
        required=False,
        help_text="Leave empty for never.",
        widget=widgets.UnfoldAdminIntegerFieldWidget,
    )

    def clean_groups(self) -> QuerySet[Group]:
        groups: QuerySet[Group] = self.cleaned_data["groups"]
        if groups and "approve" not in self.cleaned_data.get("scopes", ()):
            raise forms.ValidationError("Groups are for approvals. Add the scope approve.")
        return groups


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    list_display = ["name", "starts_with", "reaches", "allows", "status", "created", "expires"]
    list_display_links = None
    search_fields = ["name", "hint", "agent"]
    name_fields = ["name", "agent"]
    search_help_text = "Name, first characters or agent"
    actions = ["revoke"]
    when_empty = "A token lets a program call agents from another machine."
    has_add_permission = needs("add")
    has_revoke_permission = needs("change")
    created = time_column("Created", "created_at")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        tokens: QuerySet[Token] = super().get_queryset(request)
        return tokens.prefetch_related("groups")

    def add_view(self, request: HttpRequest, **options: Any) -> HttpResponse:
        require(request, self.permission("add"))
        scopes = request.GET.getlist("scopes") or ["chat"]
        linked = {"agent": request.GET.get("agent"), "scopes": scopes}
        form = TokenForm(request.POST or None, initial=linked)
        if not form.is_valid():
            return render_page(request, "tokens/form", "New token", form=form)
        given = form.cleaned_data
        expires_at = timezone.now() + timedelta(days=given["days"]) if given["days"] else None
        token, value = create_token(
            given["name"],
            given["scopes"],
            given["agent"],
            expires_at,
            principal(request),
            given["groups"],
        )
        # No redirect: the next page could get the value only from a cookie or the database.
        return render_page(request, "tokens/value", "New token", token=token, value=value)

    @admin.action(description="Revoke", permissions=["revoke"])
    def revoke(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        count = revoke_tokens(tokens, principal(request))
        messages.success(request, f"Revoked {count} token{pluralize(count)}.")

    def starts_with(self, token: Token) -> str:
        return f"{token.hint}…"

    @admin.display(description="Agent")
    def reaches(self, token: Token) -> str:
        return token.agent or "every agent"

    @admin.display(description="Scopes")
    def allows(self, token: Token) -> str:
        groups = ", ".join(group.name for group in token.groups.all())
        return ", ".join(token.scopes) + (f" (for {groups})" if groups else "")

    def status(self, token: Token) -> str:
        expired = token.expires_at and token.expires_at <= timezone.now()
        return display.badge("revoked" if token.revoked_at else "expired" if expired else "active")

    @admin.display(ordering="expires_at")
    def expires(self, token: Token) -> str:
        return display.moment(token.expires_at) if token.expires_at else "never"
