"""What agents remember: to search, read, export, erase and give to a user."""

import json

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from unfold.widgets import UnfoldAdminTextInputWidget

from agentserve.access.rights import STAFF_RIGHTS
from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.conditional_get import fingerprint
from agentserve.console.pages import principal, render_page, require
from agentserve.harness.tools.memory import PREFIX
from agentserve.masking.maskers import for_agent
from agentserve.memory import actions, transfer
from agentserve.memory.models import Entry
from agentserve.sdk.context_parts.kv import SHARED
from agentserve.sdk.principals import person
from agentserve.web.errors import Refusal
from sessions.models import Session

_LIST = "admin:memory_entry_changelist"
_PREVIEW_CHARS = 120
# Giving takes an entry from its owner, and shows it to a customer.
_TO_GIVE = ("memory.view_entry", "memory.delete_entry", STAFF_RIGHTS["users"])
_CHOICE = ("action", "index", "select_across", "_selected_action")


class RecipientForm(forms.Form):
    user = forms.CharField(
        label="Customer's id", help_text="As in ctx.user.id.", widget=UnfoldAdminTextInputWidget
    )

    def clean_user(self) -> str:
        try:
            return person(self.cleaned_data["user"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class KindFilter(ConditionFilter):
    title = parameter_name = "kind"
    conditions = {
        "notes": Q(key__startswith=PREFIX),
        "values": ~Q(key__startswith=PREFIX),
        "shared": Q(owner=SHARED),
    }


@admin.register(Entry)
class EntryAdmin(ReadOnlyAdmin):
    list_display = ["name", "preview", "agent", "whose", "updated"]
    list_filter = [KindFilter, "agent", "updated_at"]
    search_fields = ["key", "value", "session_id__exact"]
    name_fields = ["owner"]
    search_help_text = "Key, value, exact owner or session id"
    actions = ["erase", "give", "export_csv"]
    csv_columns = ("agent", "owner", "key", "value", "session_id", "updated_at")
    when_empty = "What tools keep in ctx.kv, and the memory tool's notes, are listed here."
    has_erase_permission = needs("delete")
    updated = time_column("Updated", "updated_at")

    def has_give_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perms(_TO_GIVE)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.give_view)
        return [path("<str:object_id>/give/", view, name="memory_entry_give"), *super().get_urls()]

    def show(self, request: HttpRequest, row: Entry) -> HttpResponse:
        return render_page(
            request,
            "memory/memory",
            "Memory entry",
            opts=self.opts,
            original=row,
            key=display.visible(for_agent(row.agent).mask(row.key)),
            value=display.fields(for_agent(row.agent).mask(json.loads(row.value))),
            whose=self.whose(row),
            updated=self.updated(row),
            may_give=self.has_give_permission(request)
            and transfer.transferable(Entry.objects.filter(id=row.id)).exists(),
            has_session=Session.objects.filter(id=row.session_id).exists(),
        )

    def delete_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        return self.erase(
            request, Entry.objects.filter(id=self.find(request, object_id, "delete").id)
        )

    @admin.action(description="Erase", permissions=["erase"])
    def erase(self, request: HttpRequest, entries: QuerySet[Entry]) -> HttpResponse:
        """The question posts the same choice again, so any number of rows can be chosen.

        It is asked anew if that choice has come to hold the entries of other owners.
        """
        owners = sorted(entries.order_by().values_list("owner", flat=True).distinct())
        if "confirmed" in request.POST and request.POST.get("owners") in (
            None,
            fingerprint(owners),
        ):
            messages.success(
                request, f"Erased {_count(actions.erase(entries, principal(request)))}."
            )
            return redirect(_LIST)
        count = entries.count()
        return render_page(
            request,
            "memory/erase",
            f"Erase {_count(count)}?",
            sample=[(self.name(e), e.agent, self.whose(e)) for e in entries.defer("value")[:10]],
            more=count - 10,
            owners=[owner or "shared" for owner in owners],
            owners_version=fingerprint(owners),
        )

    def give_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        for permission in _TO_GIVE:
            require(request, permission)
        return self.give(request, Entry.objects.filter(id=self.find(request, object_id, "view").id))

    @admin.action(description="Give to a user", permissions=["give"])
    def give(self, request: HttpRequest, entries: QuerySet[Entry]) -> HttpResponse:
        entries = transfer.transferable(entries)
        if not (count := entries.count()):
            messages.error(request, "Shared entries and those of end users cannot be given away.")
            return redirect(_LIST)
        form = RecipientForm(request.POST if "confirmed" in request.POST else None)
        if form.is_valid():
            try:
                given = transfer.give(entries, form.cleaned_data["user"], principal(request))
            except Refusal as refusal:
                form.add_error(None, str(refusal))
            else:
                left = f" Left {_count(count - given)} whose key the user has already."
                messages.success(request, f"Gave {_count(given)}.{left * (given < count)}")
                return redirect(_LIST)
        return render_page(
            request,
            "memory/give",
            f"Give {_count(count)} to a user",
            form=form,
            choice=[(name, value) for name in _CHOICE for value in request.POST.getlist(name)],
            sample=[(self.name(e), e.agent, self.whose(e)) for e in entries.defer("value")[:10]],
            more=count - 10,
        )

    @admin.display(description="Key", ordering="key")
    def name(self, entry: Entry) -> str:
        return display.cell(for_agent(entry.agent).mask(entry.key))

    @admin.display(description="Value")
    def preview(self, entry: Entry) -> str:
        return display.cell(for_agent(entry.agent).mask(entry.value)[:_PREVIEW_CHARS])

    @admin.display(description="Owner", ordering="owner")
    def whose(self, entry: Entry) -> str:
        return entry.owner or display.badge("shared")


def _count(entries: int) -> str:
    return f"{entries:,} entr{pluralize(entries, 'y,ies')}"
