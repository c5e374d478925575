"""The audit trail, which nobody can change."""

from django.contrib import admin
from django.db.models import Q

from agentserve.access.models import AuditEntry
from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, time_column


class KindFilter(ConditionFilter):
    title = parameter_name = "kind"
    conditions = {
        "deploys": ~Q(action__contains=".") | Q(action__regex=r"^(gate|confinement|draft)\."),
        "secrets": Q(action__startswith="secret."),
        "tokens": Q(action__startswith="token."),
        "approvals": Q(action__startswith="approval."),
        "direct writes": Q(action="tool.call"),
        "connections": Q(action__startswith="connection."),
        "schedules": Q(action__startswith="schedule.") | Q(action__startswith="reminder."),
        "sessions": Q(action__startswith="session."),
        "staff and groups": Q(action__startswith="staff.") | Q(action__startswith="group."),
        "end users": Q(action__startswith="user."),
        "memory": Q(action__startswith="memory."),
    }


@admin.register(AuditEntry)
class AuditAdmin(ReadOnlyAdmin):
    title = "Audit trail"
    list_display = ["when", "actor", "action", "agent", "details"]
    list_display_links = None
    list_filter = [KindFilter, "agent", "at"]
    search_fields = ["actor", "action", "agent", "detail"]
    search_help_text = "Who, action, agent or detail"
    actions = ["export_csv"]
    csv_columns = ("at", "actor", "action", "agent", "detail")
    when_empty = "Deploys, approvals, deletions and changes to secrets and access go here."
    when = time_column("When", "at", ordering="id")

    def details(self, entry: AuditEntry) -> str:
        details = (
            f"{name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in entry.detail.items()
            if value
        )
        return display.visible(" · ".join(details))
