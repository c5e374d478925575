"""The reminders that agents have set: to read and to cancel."""

from django.contrib import admin, messages
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.pages import principal, render_page
from agentserve.masking.maskers import for_agent
from channels_app.deliveries import turn_outcomes
from channels_app.models import Delivery
from channels_app.schedules import reminders
from channels_app.schedules.models import Reminder

_PREVIEW_CHARS = 120
_SOUND = Q(turn_failure__isnull=True, delivery_failure__isnull=True)


class StatusFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "pending": Q(state=Reminder.State.PENDING),
        "fired": _SOUND & Q(state=Reminder.State.FIRED),
        "failed": Q(turn_failure__isnull=False) | Q(delivery_failure__isnull=False),
        "cancelled": Q(state=Reminder.State.CANCELLED),
    }


@admin.register(Reminder)
class ReminderAdmin(ReadOnlyAdmin):
    list_display = ["preview", "agent", "status", "due", "owner"]
    list_filter = [StatusFilter, "agent", "due_at"]
    list_select_related = ["session"]
    search_fields = ["message", "id__exact", "session__id__exact"]
    search_help_text = "Message, reminder id or session id"
    actions = ["cancel"]
    when_empty = "What the reminders tools and ctx.reminders set is listed here."
    buttons = {"cancel": "cancel"}
    has_cancel_permission = needs("cancel")
    due = time_column("Due", "due_at")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reminder]:
        failed = Delivery.objects.filter(uid=OuterRef("delivery_id"), status=Delivery.Status.FAILED)
        found: QuerySet[Reminder] = super().get_queryset(request)
        return found.annotate(
            turn_failure=turn_outcomes.turn_failure("delivery_id"),
            delivery_failure=Subquery(failed.values("reason")),
        )

    def show(self, request: HttpRequest, row: Reminder) -> HttpResponse:
        return render_page(
            request,
            "reminder",
            "Reminder",
            opts=self.opts,
            original=row,
            message=display.visible(for_agent(row.agent).mask(row.message)),
            state=self.status(row),
            reason=display.visible(_failure(row)),
            due=self.due(row),
            created=display.moment(row.created_at),
        )

    @admin.action(description="Cancel", permissions=["cancel"])
    def cancel(self, request: HttpRequest, rows: QuerySet[Reminder]) -> None:
        if count := reminders.cancel_as_staff(rows, principal(request)):
            messages.success(request, f"Cancelled {count:,} reminder{pluralize(count)}.")
        else:
            messages.warning(request, "Nothing was cancelled: only a pending reminder can be.")

    @admin.display(description="Message")
    def preview(self, row: Reminder) -> str:
        return display.cell(for_agent(row.agent).mask(row.message)[:_PREVIEW_CHARS])

    def status(self, row: Reminder) -> str:
        return display.badge("failed" if _failure(row) else row.state)

    def owner(self, row: Reminder) -> str:
        return row.session.owner


def _failure(row: Reminder) -> str:
    """Why a reminder that fired did not get its answer."""
    reason: str | None = getattr(row, "delivery_failure", None)
    return reason or turn_outcomes.in_words(getattr(row, "turn_failure", None))
