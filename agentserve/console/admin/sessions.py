"""Sessions: the list, the transcript, the raw events, and stop, delete and export."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.db.models import Count, F, Max, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from agentserve.access.authentication import staff_caller
from agentserve.access.callers import Caller
from agentserve.access.models import EndUser
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console import display, exports
from agentserve.console.admin import transcript
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.dashboard.filters import RangeFilter
from agentserve.console.pages import paged, render_page, require
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from evals.runs.saved_cases import save_session
from evals.runs.schemas import NewCase
from sessions.actions.delete import delete
from sessions.actions.stop import stop
from sessions.api.downloads import download
from sessions.log import spend
from sessions.log.records import read_records
from sessions.models import Feedback, Session, Spend, StoredFile, Turn
from sessions.search.matching import STILL_INDEXING, search

# Each is a commit of its own, made while the request waits.
MAX_AT_ONCE = 1000

_EVENTS_A_PAGE = 100
_WAITING = {"message": "idle", "approval": "needs approval", "question": "needs an answer"}
_RATINGS = {
    "up": Q(rating=Feedback.Rating.UP),
    "down": Q(rating=Feedback.Rating.DOWN),
    "commented": ~Q(comment=""),
}
_LIST = "admin:agent_sessions_session_changelist"


class StatusFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "running": Q(status=Session.Status.RUNNING),
        "queued": Q(status=Session.Status.QUEUED),
        **{word: Q(waiting_for=reason) for reason, word in _WAITING.items()},
        **{status.value: Q(status=status) for status in Session.OVER},
    }


class FeedbackFilter(ConditionFilter):
    title = parameter_name = "feedback"
    conditions = {
        word: Q(id__in=Feedback.objects.filter(condition).values("session_id"))
        for word, condition in _RATINGS.items()
    }


class RatedFilter(RangeFilter):
    title = parameter_name = "rated"

    def since(self, request: HttpRequest, rows: QuerySet[Any], start: datetime) -> QuerySet[Any]:
        """With the filter above, one rating has to meet both."""
        kind = _RATINGS.get(request.GET.get("feedback", ""), Q())
        ratings = Feedback.objects.filter(kind, updated_at__gte=start)
        return rows.filter(id__in=ratings.values("session_id"))


@admin.register(Session)
class SessionAdmin(ReadOnlyAdmin):
    list_display = ["name", "agent", "state", "channel", "owner", "last_active"]
    list_filter = [
        *(StatusFilter, FeedbackFilter, RatedFilter),
        *("agent", "channel", "dry_run", "created_at"),
    ]
    search_fields = ["title", "id__exact"]
    name_fields = ["owner"]
    search_help_text = "Any words, exact owner or session id"
    actions = ["stop_sessions", "delete_sessions", "export_csv", "export_events"]
    csv_columns = (
        *("id", "agent", "channel", "owner", "title", "status", "waiting_for", "dry_run"),
        *("created_at", "updated_at", "parent_id", "subagent"),
    )
    when_empty = "Send an agent a message, in the playground or over the API."
    has_stop_permission = needs("change")
    has_erase_permission = needs("delete")
    last_active = time_column("Last active", "updated_at")

    def get_urls(self) -> list[URLPattern]:
        routes: dict[str, Any] = {
            "erase": ("erase/", require_POST(self.erase_view)),
            "stop": ("<str:object_id>/stop/", require_POST(self.stop_view)),
            "eval": ("<str:object_id>/eval/", require_POST(self.eval_view)),
            "export": ("<str:object_id>/export/", self.export_view),
            "file": ("<str:object_id>/files/<str:file_id>/", self.file_view),
            "events": ("<str:object_id>/events/", self.events_view),
        }
        own = [
            path(route, self.admin_site.admin_view(view), name=f"agent_sessions_session_{name}")
            for name, (route, view) in routes.items()
        ]
        return [*own, *super().get_urls()]

    def search_text(
        self, request: HttpRequest, rows: QuerySet[Session], search_term: str
    ) -> tuple[QuerySet[Session], bool]:
        found, indexing = search(rows, search_term)
        if indexing and request.method == "POST":  # An action would miss a part of its rows.
            raise Refusal("conflict", STILL_INDEXING)
        if indexing:
            messages.warning(request, STILL_INDEXING)
        return found, False

    @admin.display(description="Title", ordering="title")
    def name(self, session: Session) -> str:
        return format_html('<span class="c-cell">{}</span>', session)

    @admin.display(description="Status")
    def state(self, session: Session) -> str:
        state = display.badge(_WAITING.get(session.waiting_for, session.status))
        return format_html("{} {}", state, display.badge("dry run") if session.dry_run else "")

    def show(self, request: HttpRequest, row: Session) -> HttpResponse:
        at = _at(request)
        if turn_id := clean(request.GET.get("turn", "")):
            at = row.events.filter(turn_uid=turn_id).aggregate(last=Max("index"))["last"]
        page, rows = transcript.read_page(row.id, request.GET.get("page", ""), at)
        return self._render(request, row, "transcript", rows=rows, **paged(page))

    def events_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session, at = self.find(request, object_id, "view"), _at(request)
        number = request.GET.get("page") if at is None else at // _EVENTS_A_PAGE + 1
        page = Paginator(range(session.next_index), _EVENTS_A_PAGE).get_page(number)
        records = read_records(session.id, page.start_index() - 1, page.end_index(), private=False)
        events = [(record, display.as_json(json.loads(record.data))) for record in records]
        return self._render(request, session, "events", events=events, at=at, **paged(page))

    def file_view(self, request: HttpRequest, object_id: str, file_id: str) -> HttpResponseBase:
        """The agent's own route is gone with the agent, while its sessions can still be read."""
        session = self.find(request, object_id, "view")
        files = StoredFile.objects.filter(uses__session=session).distinct()
        return download(get_object_or_404(files, id=clean(file_id)))

    def export_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session = self.find(request, object_id, "view")
        return exports.events_as_ndjson(Session.objects.filter(id=session.id), session.id)

    def eval_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session = self.find(request, object_id, "view")
        back = redirect("admin:agent_sessions_session_change", session.id)
        wish = NewCase(turnId=request.POST.get("turn", "")[:40])
        try:
            mount = catalog.get(session.agent)
            case = save_session(staff_caller(request.user), mount, session, wish)
        except Refusal as refusal:
            messages.error(request, str(refusal))
            return back
        if case.written:
            messages.success(request, f"Saved as {case.path}.")
            return back
        if case.files:
            return exports.case_as_zip(case)
        response = HttpResponse(case.source, "text/x-python; charset=utf-8")
        name = case.path.rpartition("/")[2]
        response["Content-Disposition"] = f'attachment; filename="{name}"'
        return response

    def stop_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session = self.find(request, object_id, "change")
        self.stop_sessions(request, Session.objects.filter(id=session.id))
        return redirect("admin:agent_sessions_session_change", session.id)

    def delete_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session = self.find(request, object_id, "delete")
        return self.delete_sessions(request, Session.objects.filter(id=session.id))

    def erase_view(self, request: HttpRequest) -> HttpResponse:
        require(request, self.permission("delete"))
        ids = clean(request.POST.get("ids", "")).split()
        _check_size(ids)
        count = _each(request, ids, delete)
        messages.success(request, f"Deleted {count} session{pluralize(count)}.")
        return redirect(_LIST)

    @admin.action(description="Stop", permissions=["stop"])
    def stop_sessions(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        ids = _ids(sessions.exclude(Session.AT_REST))
        if count := _each(request, ids, partial(stop, cancel_approvals=True)):
            messages.success(request, f"Stopped {count} session{pluralize(count)}.")
        else:
            messages.info(request, "There was no turn to stop.")

    @admin.action(description="Delete", permissions=["erase"])
    def delete_sessions(self, request: HttpRequest, sessions: QuerySet[Session]) -> HttpResponse:
        ids = _ids(sessions)
        chosen = Session.objects.filter(id__in=ids).order_by("-id")
        totals = chosen.aggregate(
            events=Sum("next_index", default=0), busy=Count("id", filter=~Session.AT_REST)
        )
        title = f"Delete {len(ids)} session{pluralize(len(ids))}?"
        return render_page(request, "sessions/delete", title, ids=ids, sample=chosen[:10], **totals)

    @admin.action(description="Export events as NDJSON", permissions=["view"])
    def export_events(self, request: HttpRequest, sessions: QuerySet[Session]) -> HttpResponse:
        return exports.events_as_ndjson(sessions, "events")

    def _render(
        self, request: HttpRequest, session: Session, tab: str, **context: Any
    ) -> HttpResponse:
        calls = Spend.objects.filter(top_id=session.top_id)
        parents = dict(calls.values_list("session_id", "parent_id").distinct())
        totals = calls.filter(session_id__in=spend.within(session.id, parents)).aggregate(
            tokens=Sum(F("input_tokens") + F("output_tokens"), default=0),
            known_usd=Sum("usd", default=0),
            unpriced=Count("id", filter=Q(usd=None)),
        )
        totals["turns"] = Turn.objects.filter(session=session, direct=False).count()
        playable = get_config().playground and session.agent in catalog.mounts
        playground = f"{catalog.prefix(session.agent)}/playground?sessionId={session.id}"
        return render_page(
            request,
            f"sessions/{tab}",
            str(session),
            tab=tab,
            opts=self.opts,
            original=session,
            state=self.state(session),
            started=display.moment(session.created_at),
            end_user=EndUser.objects.filter(agent=session.agent, principal=session.owner).first(),
            totals=totals,
            cost=display.dollars(totals["known_usd"], totals["unpriced"]),
            playground=playground if playable else "",
            **context,
        )


def _at(request: HttpRequest) -> int | None:
    at = request.GET.get("at", "")
    return int(at) if at.isdecimal() and len(at) <= 10 else None


def _ids(sessions: QuerySet[Session]) -> list[str]:
    ids = list(sessions.values_list("id", flat=True)[: MAX_AT_ONCE + 1])
    _check_size(ids)
    return ids


def _check_size(ids: list[str]) -> None:
    if len(ids) > MAX_AT_ONCE:
        raise Refusal("too_large", f"This takes at most {MAX_AT_ONCE:,} sessions. Select fewer.")


def _each(request: HttpRequest, ids: list[str], action: Callable[[Caller, Session], bool]) -> int:
    """Count the sessions that an action changed. One that was deleted meanwhile is no failure."""
    count, caller = 0, staff_caller(request.user)
    for session in Session.objects.in_bulk(ids).values():
        try:
            count += action(caller, session)
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
    return count
