"""The history of approvals and questions. Deciding happens on a request's card."""

import json
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from agentserve.console import display, exports
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, time_column
from agentserve.console.approvals import inbox
from agentserve.console.approvals.caller_card import ShownCard
from agentserve.console.pages import caller_of, render_page
from agentserve.console.playground.tags import one_line
from sessions.approvals import rules
from sessions.approvals.card import Card
from sessions.models import Approval


class DecisionFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {word: Q(decision=decision) for decision, word in display.DECISIONS.items()} | {
        "edited": Q(revision__gt=0)
    }


class GroupFilter(admin.SimpleListFilter):
    title = parameter_name = "group"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in sorted(caller_of(request).groups)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(rules.for_groups([name])) if (name := self.value()) else queryset


@admin.register(Approval)
class ApprovalAdmin(ReadOnlyAdmin):
    list_display = ["tool_name", "agent", "status", "about", "asker", "decider", "asked"]
    list_filter = [DecisionFilter, "session__agent", GroupFilter, "kind", "created_at"]
    list_select_related = ["session"]
    search_fields = [
        *("tool_name", "input", "requested_input", "summary", "reason"),
        *("requester", "decided_by", "approvers", "call_id__exact", "session__id__exact"),
    ]
    search_help_text = "Tool, input, person, reason or id"
    actions = ["export_csv"]
    csv_columns = (
        *("call_id", "session_id", "session__agent", "kind", "tool_name", "input", "created_at"),
        *("expires_at", "decision", "decided_by", "decided_at", "reason"),
        *("requester", "group_names", "approvers", "requested_input", "summary"),
    )
    when_empty = (
        "Calls that need approval are recorded here. Those for a group are shown to its members."
    )
    asked = time_column("Asked", "created_at", ordering="id")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return any(map(request.user.has_perm, (self.permission("view"), inbox.PERMISSION)))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        """A request that names groups is shown only to their members, whatever else one may do."""
        caller = caller_of(request)
        if request.user.has_perm(self.permission("view")):
            rows = Approval.objects.filter(Q(group_names="") | rules.for_groups(caller.groups))
        else:
            rows = rules.visible_to(caller)
        return rows.order_by(*self.ordering)

    def show(self, request: HttpRequest, row: Approval) -> HttpResponse:
        caller = caller_of(request)
        return render_page(
            request,
            "approvals/record",
            str(row),
            opts=self.opts,
            original=row,
            state=self.status(row),
            shown=ShownCard(Card(row), caller),
            has_card=rules.visible_to(caller).filter(pk=row.pk).exists(),
        )

    @admin.action(description="Export as CSV", permissions=["view"])
    def export_csv(self, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse:
        cells = {
            "group_names": lambda names: names.strip("\n"),
            "approvers": lambda approvers: "\n".join(each["by"] for each in approvers),
        }
        return exports.rows_as_csv(rows, self.csv_columns, "approvals", cells)

    def agent(self, approval: Approval) -> str:
        return approval.session.agent

    @admin.display(description="Input")
    def about(self, approval: Approval) -> str:
        return display.cell(one_line(json.loads(approval.input)))

    @admin.display(description="Asked by", ordering="requester")
    def asker(self, approval: Approval) -> str:
        return display.cell(approval.requester)

    @admin.display(description="Decided by", ordering="decided_by")
    def decider(self, approval: Approval) -> str:
        return display.cell(approval.decided_by)

    def status(self, approval: Approval) -> str:
        return display.badge(display.DECISIONS[approval.decision])
