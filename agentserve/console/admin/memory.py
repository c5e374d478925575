"""What agents remember: to search, read, export and erase."""

import json

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.conditional_get import fingerprint
from agentserve.console.pages import principal, render_page
from agentserve.harness.tools.memory import PREFIX
from agentserve.masking.maskers import for_agent
from agentserve.memory import actions
from agentserve.memory.models import Entry
from agentserve.sdk.kv import SHARED
from sessions.models import Session

_LIST = "admin:memory_entry_changelist"
_PREVIEW_CHARS = 120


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
    actions = ["erase", "export_csv"]
    csv_columns = ("agent", "owner", "key", "value", "session_id", "updated_at")
    when_empty = "What tools keep in ctx.kv, and the memory tool's notes, are listed here."
    has_erase_permission = needs("delete")
    updated = time_column("Updated", "updated_at")

    def show(self, request: HttpRequest, row: Entry) -> HttpResponse:
        return render_page(
            request,
            "memory",
            "Memory entry",
            opts=self.opts,
            original=row,
            key=display.visible(for_agent(row.agent).mask(row.key)),
            value=display.fields(for_agent(row.agent).mask(json.loads(row.value))),
            whose=self.whose(row),
            updated=self.updated(row),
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
            "memory_erase",
            f"Erase {_count(count)}?",
            sample=[(self.name(e), e.agent, self.whose(e)) for e in entries.defer("value")[:10]],
            more=count - 10,
            owners=[owner or "shared" for owner in owners],
            owners_version=fingerprint(owners),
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
