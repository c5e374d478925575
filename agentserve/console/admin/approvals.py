"""The record of approvals and questions. Deciding happens in the inbox."""

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from agentserve.console import approval_inbox, display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, time_column
from agentserve.console.pages import render_page
from sessions.models import Approval


class DecisionFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {word: Q(decision=decision) for decision, word in display.DECISIONS.items()}


@admin.register(Approval)
class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ["tool_name", "agent", "status", "decided_by", "asked"]
    list_filter = [DecisionFilter, "session__agent", "kind", "created_at"]
    list_select_related = ["session"]
    search_fields = ["tool_name", "input", "decided_by", "call_id__exact", "session__id__exact"]
    search_help_text = "Tool, input, decider or id"
    actions = ["export_csv"]
    csv_columns = (
        *("call_id", "session_id", "session__agent", "kind", "tool_name", "input", "created_at"),
        *("expires_at", "decision", "decided_by", "decided_at", "reason"),
    )
    when_empty = "Calls of tools marked needs_approval are recorded here."
    asked = time_column("Asked", "created_at", ordering="id")

    def show(self, request: HttpRequest, row: Approval) -> HttpResponse:
        return render_page(
            request,
            "approvals/approval",
            str(row),
            opts=self.opts,
            original=row,
            state=self.status(row),
            asked=self.asked(row),
            decided=display.moment(row.decided_at) if row.decided_at else "",
            **approval_inbox.card(row),
        )

    def agent(self, approval: Approval) -> str:
        return approval.session.agent

    def status(self, approval: Approval) -> str:
        return display.badge(display.DECISIONS[approval.decision])
