"""Where requests for approval are announced, with the button that sends a test."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import Group
from django.core.validators import validate_email
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from unfold import widgets

from agentserve.access import audit
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console import display
from agentserve.console.admin.base import ReadOnlyAdmin, needs
from agentserve.console.pages import principal, render_page, require
from agentserve.console.stale_forms import KeepsOthersChanges
from agentserve.secrets.encryption import encrypt
from agentserve.web.pooled_handler import Later
from channels_app.notifications import mail, recipients, sample, webhook
from channels_app.notifications.models import Target
from channels_app.slack.manifest import slack_channels
from channels_app.slack.threads import CONVERSATION

_LIST = "admin:notifications_target_changelist"
_PAGE = "admin:notifications_target_change"


class TargetForm(KeepsOthersChanges, forms.ModelForm):  # type: ignore[type-arg]
    agent = forms.ChoiceField(required=False, widget=widgets.UnfoldAdminSelectWidget)
    group = forms.ModelChoiceField(
        Group.objects.order_by("name"),
        required=False,
        empty_label="No group",
        help_text=(
            "Choose a group to announce only the requests that it decides. With no group, an email "
            "with no address covers every request, and any other notification covers the requests "
            "that name no group."
        ),
        widget=widgets.UnfoldAdminSelectWidget,
    )

    class Meta:
        model = Target
        fields = ["name", "kind", "agent", "group", "address", "via", "enabled"]
        labels = {"kind": "Send by", "via": "Slack app"}
        help_texts = {
            "address": (
                "For email, leave it empty to write to each person who may decide, or give a "
                "shared address. For Slack, give a channel's ID. For a webhook, give its URL."
            ),
            "via": "Only for an agent with several Slack apps: the name of its file in channels/.",
        }
        widgets = {
            "name": widgets.UnfoldAdminTextInputWidget,
            "kind": widgets.UnfoldAdminSelectWidget,
            "address": widgets.UnfoldAdminTextInputWidget,
            "via": widgets.UnfoldAdminTextInputWidget,
            "enabled": widgets.UnfoldBooleanWidget,
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        slugs = sorted({*catalog.mounts, self.instance.agent} - {""})
        choices = [("", "Every agent"), *((slug, slug) for slug in slugs)]
        self.fields["agent"].choices = choices  # type: ignore[attr-defined]

    def clean_address(self) -> str:
        kind, address = self.cleaned_data.get("kind"), str(self.cleaned_data["address"])
        if kind == Target.Kind.EMAIL and address:
            validate_email(address)
        if kind == Target.Kind.SLACK and not CONVERSATION.fullmatch(address):
            raise forms.ValidationError("Give the channel's ID, such as C0123ABCD.")
        if kind == Target.Kind.WEBHOOK and not webhook.is_url(address):
            raise forms.ValidationError("Give a URL that starts with https:// or http://.")
        return address

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("kind") != Target.Kind.SLACK or self.errors.keys() & {"agent", "via"}:
            return
        project = catalog.projects().get(given["agent"])
        apps = list(slack_channels(project)) if project else []
        if not apps:
            self.add_error(
                "agent", "Choose an agent that answers in Slack. Its app posts the card."
            )
        elif len(chosen := [name for name in apps if given["via"] in ("", name)]) != 1:
            self.add_error("via", f"Name one of the agent's Slack apps: {', '.join(apps)}.")
        else:
            self.cleaned_data["via"] = chosen[0]


@admin.register(Target)
class TargetAdmin(ReadOnlyAdmin):
    list_display = ["name", "kind", "for_agent", "group", "status"]
    list_select_related = ["group"]
    actions = None
    ordering = ["name"]
    when_empty = "Tell approvers of each request by email, in Slack or through a webhook."
    buttons = {"test": "change", "secret": "change", "remove": "delete"}
    has_add_permission = needs("add")

    def add_view(self, request: HttpRequest, **options: Any) -> HttpResponse:
        require(request, self.permission("add"))
        return self._edit(request, Target(kind=Target.Kind.EMAIL))

    def show(self, request: HttpRequest, row: Target) -> HttpResponse:
        # A webhook's URL may be a credential, so seeing the list is not enough.
        require(request, self.permission("change"))
        return self._edit(request, row)

    def button_view(self, request: HttpRequest, object_id: str, button: str) -> HttpResponse:
        target = self.find(request, object_id, self.buttons[button])
        if button == "test":
            return _test(target, getattr(request.user, "email", ""))
        if button == "secret":
            return _save(request, target, new_secret=True)
        target.delete()
        audit.record(principal(request), "notification.delete", target.agent, name=target.name)
        messages.success(request, f"Removed {target}.")
        return redirect(_LIST)

    def _edit(self, request: HttpRequest, target: Target) -> HttpResponse:
        form = TargetForm(request.POST or None, instance=target)
        if form.is_valid():
            return _save(request, target, new_secret=not target.secret)
        return render_page(
            request,
            "notifications/target",
            "Notification" if target.pk else "New notification",
            status=400 if form.errors else 200,
            form=form,
            target=target,
            warnings=_warnings(target) if target.pk and not form.is_bound else [],
        )

    @admin.display(description="Agent", ordering="agent")
    def for_agent(self, target: Target) -> str:
        return target.agent or "every agent"

    def status(self, target: Target) -> str:
        return display.badge("active" if target.enabled else "paused")


def _save(request: HttpRequest, target: Target, *, new_secret: bool) -> HttpResponse:
    secret = webhook.new_secret() if new_secret and target.kind == Target.Kind.WEBHOOK else ""
    if secret:
        target.secret = encrypt(secret)
    target.save()
    about = {"name": target.name, "kind": target.kind, "group": str(target.group or "")}
    audit.record(principal(request), "notification.set", target.agent, **about)
    if secret:
        return render_page(
            request, "notifications/secret", "Signing secret", target=target, value=secret
        )
    messages.success(request, f"Saved {target}.")
    return redirect(_PAGE, target.pk)


def _test(target: Target, own_address: str) -> HttpResponse:
    async def answer() -> HttpResponse:
        sent, words = await sample.send(target, own_address)
        tone = "c-good" if sent else "c-bad"
        return HttpResponse(format_html('<p class="c-alert {}">{}</p>', tone, words))

    return Later(answer)


def _warnings(target: Target) -> list[str]:
    found = []
    if target.kind == Target.Kind.EMAIL and not settings.EMAIL_HOST:
        found.append(mail.NOT_SET_UP)
    if target.is_personal and (missed := recipients.without_address(target)):
        found.append(f"These approvers have no email address: {', '.join(missed)}.")
    if not get_config().public_url:
        found.append(f"Links lead to {catalog.origin}. Set AGENTSERVE_PUBLIC_URL to change that.")
    return found
