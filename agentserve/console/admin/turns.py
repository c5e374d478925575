from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, time_column
from agentserve.console.dashboard.filters import RangeFilter
from sessions.models import Turn

_WORDS = {"behind": "queued", "ready": "queued", "parked": "waiting", "calling": "running"}


class OutcomeFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "running": Q(state__in=["running", "calling"]),
        "queued": Q(state__in=["behind", "ready"]),
        "waiting": Q(state="parked"),
        "completed": Q(state="completed"),
        "failed": Q(state="failed") & ~Q(failure="interrupted"),
        "interrupted": Q(state="failed", failure="interrupted"),
    }


@admin.register(Turn)
class TurnAdmin(ReadOnlyAdmin):
    list_display = ["conversation", "agent", "status", "run_time", "tokens", "cost", "received"]
    list_filter = [OutcomeFilter, RangeFilter, "agent", "direct", "created_at"]
    search_fields = ["uid__exact", "session__id__exact", "failure"]
    search_help_text = "Turn id, session id or failure code"
    actions = ["export_csv"]
    csv_columns = (
        *("uid", "session_id", "agent", "direct", "state", "failure", "created_at", "started_at"),
        *("ended_at", "run_ms", "input_tokens", "output_tokens", "cost_usd"),
    )
    when_empty = "Each message to an agent starts a turn."
    received = time_column("Received", "created_at")

    def show(self, request: HttpRequest, row: Turn) -> HttpResponse:
        session = reverse("admin:agent_sessions_session_change", args=[row.session_id])
        return redirect(f"{session}?at={row.first_index}#event-{row.first_index}")

    @admin.display(description="Turn")
    def conversation(self, turn: Turn) -> str:
        return format_html('<span class="c-id" title="{0}">{0}</span>', turn.uid)

    def status(self, turn: Turn) -> str:
        if turn.failure == "interrupted":
            return display.badge(turn.failure)
        detail = turn.failure or ("direct call" if turn.direct else "")
        return format_html("{} {}", display.badge(_WORDS.get(turn.state, turn.state)), detail)

    @admin.display(ordering="run_ms")
    def run_time(self, turn: Turn) -> str | None:
        return display.duration(turn.run_ms) if turn.ended_at else None

    def tokens(self, turn: Turn) -> str | None:
        return f"{turn.input_tokens + turn.output_tokens:,}" if _has_usage(turn) else None

    @admin.display(ordering="cost_usd")
    def cost(self, turn: Turn) -> str | None:
        return display.dollars(turn.cost_usd) if _has_usage(turn) else None


def _has_usage(turn: Turn) -> bool:
    return not turn.direct and (bool(turn.ended_at) or turn.input_tokens > 0)
