"""Schedules: when each runs next, how its runs went, and the buttons that pause and run it."""

from typing import Any
from zoneinfo import ZoneInfo

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from agentserve.catalog import catalog
from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs
from agentserve.console.pages import paged, principal, render_page
from agentserve.web.errors import Refusal
from channels_app.schedules import actions
from channels_app.schedules.clock import fires_schedules
from channels_app.schedules.models import MAX_COUNTED_MISSES, Run, Schedule
from channels_app.schedules.outcomes import RunOutcome, outcomes_of

_RUNS_A_PAGE = 50
_LATE_SECONDS = 60


class StatusFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "active": Q(removed=False, paused=False, stopped=False),
        "paused": Q(removed=False, paused=True),
        "stopped": Q(removed=False, paused=False, stopped=True),
        "removed": Q(removed=True),
    }


@admin.register(Schedule)
class ScheduleAdmin(ReadOnlyAdmin):
    list_display = ["name", "agent", "when", "state", "next_run", "last_run"]
    list_filter = [StatusFilter, "agent"]
    ordering = ["agent", "name"]
    search_fields = ["name", "agent"]
    name_fields = ["name", "agent"]
    search_help_text = "Schedule or agent"
    actions = ["pause", "resume", "run"]
    when_empty = "Put a file in an agent's schedules/ folder, or add a schedule in its form."
    buttons = {"pause": "change", "resume": "change", "run": "run"}
    has_pause_permission = needs("change")
    has_run_permission = needs("run")

    def show(self, request: HttpRequest, row: Schedule) -> HttpResponse:
        page = Paginator(row.runs.order_by("-id"), _RUNS_A_PAGE).get_page(request.GET.get("page"))
        project = catalog.projects().get(row.agent)
        declared = project and project.schedules.get(row.name)
        return render_page(
            request,
            "schedule",
            "Schedule",
            opts=self.opts,
            original=row,
            declared=declared and declared.describe(),
            served=project is not None,
            state=self.state(row),
            next_run=self.next_run(row),
            fires=fires_schedules(),
            runs=[_run_row(outcome) for outcome in outcomes_of(list(page))],
            **paged(page),
        )

    @admin.action(description="Pause", permissions=["pause"])
    def pause(self, request: HttpRequest, rows: QuerySet[Schedule]) -> None:
        for row in rows:
            actions.set_paused(row.agent, row.name, principal(request), paused=True)
            messages.success(request, f"Paused {row}.")

    @admin.action(description="Resume", permissions=["pause"])
    def resume(self, request: HttpRequest, rows: QuerySet[Schedule]) -> None:
        for row in rows:
            actions.set_paused(row.agent, row.name, principal(request), paused=False)
            messages.success(request, f"Resumed {row}.")

    @admin.action(description="Run now", permissions=["run"])
    def run(self, request: HttpRequest, rows: QuerySet[Schedule]) -> None:
        for row in rows:
            try:
                actions.run_now(row.agent, row.name, principal(request))
            except Refusal as refusal:
                messages.error(request, str(refusal))
            else:
                messages.success(request, f"Started {row}.")

    def when(self, row: Schedule) -> str:
        return format_html("<span><code>{}</code><br>{}</span>", row.cron, row.timezone)

    @admin.display(description="Status")
    def state(self, row: Schedule) -> str:
        return display.badge(row.status)

    @admin.display(ordering="next_at")
    def next_run(self, row: Schedule) -> str | None:
        """On the schedule's own clock, which is the one that its cron speaks of."""
        if row.next_at is None:
            return None
        return f"{row.next_at.astimezone(ZoneInfo(row.timezone)):%a %Y-%m-%d %H:%M %Z}"

    def last_run(self, row: Schedule) -> str | None:
        for last in outcomes_of(list(row.runs.order_by("-id")[:1])):
            started = display.moment(last.run.created_at)
            return format_html("<span>{}<br>{}</span>", display.badge(last.status), started)
        return None


def _run_row(outcome: RunOutcome) -> dict[str, Any]:
    run = outcome.run
    late = run.slot and (run.created_at - run.slot).total_seconds() > _LATE_SECONDS
    return {
        "outcome": outcome,
        "started": display.moment(run.created_at),
        "status": display.badge(outcome.status),
        "gap": _gap(run),
        "missed": late and run.slot and display.moment(run.slot),
    }


def _gap(run: Run) -> str:
    if not (run.missed_from and run.missed_until):
        return ""
    first, last = display.moment(run.missed_from), display.moment(run.missed_until)
    if run.missed == 1:
        return format_html("The slot of {} did not run", first)
    count = f"{run.missed:,}{' or more' if run.missed == MAX_COUNTED_MISSES else ''}"
    return format_html("{} slots did not run, from {} to {}", count, first, last)
