"""End users: the list, the page of one, and block, export and erase."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path

from agentserve.access.authentication import staff_caller
from agentserve.access.end_users.blocking import set_blocked
from agentserve.access.models import EndUser
from agentserve.access.rights import STAFF_RIGHTS
from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.monitoring import spend
from agentserve.console.pages import principal, render_page, require
from agentserve.masking.maskers import for_agent
from agentserve.memory.models import Entry
from agentserve.sdk.principals import PERSON, VISITOR
from agentserve.web.errors import Refusal
from agentserve.web.pooled_handler import Download
from sessions.erasure.erase import erase_user
from sessions.erasure.export import export_user
from sessions.limits.user_spend import spend_of
from sessions.models import Feedback, Session

_SHOWN = 10
_PREVIEW_CHARS = 120
_UNFINISHED = "The erasure goes on in the background. The user leaves this list when it ends."


class KindFilter(ConditionFilter):
    title = parameter_name = "kind"
    conditions = {
        "customers": Q(principal__startswith=PERSON),
        "visitors": Q(principal__startswith=VISITOR),
    }


class StatusFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "active": Q(blocked=False, signed_in=False),
        "blocked": Q(blocked=True),
        "signed in": Q(blocked=False, signed_in=True),
    }


@admin.register(EndUser)
class EndUserAdmin(ReadOnlyAdmin):
    list_display = ["user", "known_as", "agent", "state", "first_seen", "last_seen"]
    list_filter = [KindFilter, StatusFilter, "agent", "last_seen_at"]
    ordering = ["-last_seen_at"]
    search_fields = ["principal", "name"]
    search_help_text = "Id or name"
    actions = ["block", "unblock"]
    buttons = {"block": "change", "unblock": "change"}
    when_empty = "An agent's customers and visitors are listed from their first message on."
    has_block_permission = needs("change")
    first_seen = time_column("First seen", "created_at")
    last_seen = time_column("Last seen", "last_seen_at")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.export_view)
        export = path("<str:object_id>/export/", view, name="deployments_enduser_export")
        return [export, *super().get_urls()]

    def get_search_results(
        self, request: HttpRequest, rows: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        """An action takes all that a search found, so the id u1 does not find u10."""
        term = search_term.strip()
        named = Q(principal__in=[term, PERSON + term])
        if term and EndUser.objects.filter(named).exists():
            return rows.filter(named), False
        return super().get_search_results(request, rows, search_term)

    @admin.display(description="Id", ordering="principal")
    def user(self, row: EndUser) -> str:
        return display.cell(row.user_id)

    @admin.display(description="Name", ordering="name")
    def known_as(self, row: EndUser) -> str:
        return display.cell(row.name)

    @admin.display(description="Status")
    def state(self, row: EndUser) -> str:
        return display.badge(
            "blocked" if row.blocked else "signed in" if row.signed_in else "active"
        )

    def show(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        context: dict[str, Any] = {}
        if request.user.has_perm("agent_sessions.view_session"):
            rated = Feedback.objects.filter(agent=row.agent, sender=row.principal)
            context["sessions"] = _latest(_conversations(row), "-id")
            context["feedback"] = _latest(rated.select_related("session"), "-updated_at")
        if request.user.has_perm("memory.view_entry"):
            memory, mask = _latest(_memory(row), "-updated_at"), for_agent(row.agent).mask
            memory["rows"] = [
                (e.pk, display.cell(mask(e.key)), display.cell(mask(e.value)[:_PREVIEW_CHARS]))
                for e in memory["rows"]
            ]
            context["memory"] = memory
        if request.user.has_perm(spend.PERMISSION):
            context["spent"] = spend_of(row.agent, row.principal)
        return render_page(
            request,
            "end_users/end_user",
            str(row),
            opts=self.opts,
            original=row,
            user_id=display.visible(row.user_id),
            state=self.state(row),
            **context,
        )

    @admin.action(description="Block", permissions=["block"])
    def block(self, request: HttpRequest, rows: QuerySet[EndUser]) -> None:
        count = set_blocked(rows, True, principal(request))
        messages.success(request, f"Blocked {count:,} user{pluralize(count)}.")

    @admin.action(description="Unblock", permissions=["block"])
    def unblock(self, request: HttpRequest, rows: QuerySet[EndUser]) -> None:
        count = set_blocked(rows, False, principal(request))
        messages.success(request, f"Unblocked {count:,} user{pluralize(count)}.")

    def export_view(self, request: HttpRequest, object_id: str) -> HttpResponseBase:
        require(request, STAFF_RIGHTS["users"])
        row = self.find(request, object_id, "view")
        archive = export_user(staff_caller(request.user), row.agent, row.principal)
        return Download(archive, f"{row.agent}-user.zip")

    def delete_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        require(request, STAFF_RIGHTS["users"])
        row = self.find(request, object_id, "view")
        if "confirmed" not in request.POST:
            return render_page(
                request,
                "end_users/erase",
                f"Erase {row}?",
                row=row,
                user_id=display.visible(row.user_id),
                sessions=_conversations(row).count(),
                entries=_memory(row).count(),
            )
        try:
            finished = erase_user(staff_caller(request.user), row.agent, row.principal)
        except Refusal as refusal:
            messages.error(request, str(refusal))
            return redirect(request.path)
        # A message is kept in a cookie or in the database, so it does not name the person.
        messages.success(request, "Erased the user." if finished else _UNFINISHED)
        return redirect("admin:deployments_enduser_changelist")


def _conversations(user: EndUser) -> QuerySet[Session]:
    return Session.objects.filter(agent=user.agent, owner=user.principal, subagent="")


def _memory(user: EndUser) -> QuerySet[Entry]:
    return Entry.objects.filter(agent=user.agent, owner=user.principal)


def _latest(rows: QuerySet[Any], order: str) -> dict[str, Any]:
    return {"count": rows.count(), "rows": list(rows.order_by(order)[:_SHOWN])}
