"""The admin site: the dashboard as its index, the inbox, and refusals as pages."""

from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path
from unfold.sites import UnfoldAdminSite

from agentserve.access import audit
from agentserve.config import get_config
from agentserve.console import navigation
from agentserve.console.approvals import card_page, inbox
from agentserve.console.auth import first_admin, still_signed_in
from agentserve.console.dashboard import views
from agentserve.console.editor import urls as editor_urls
from agentserve.console.hosting import urls as hosting
from agentserve.console.monitoring import cluster, experiments, spend
from agentserve.console.pages import View, principal, render_page

_ASK = "Ask an administrator to add you to a group that has it."


class ConsoleSite(UnfoldAdminSite):  # type: ignore[misc]
    login_template = "console/auth/login.html"

    def extra_urls(self) -> list[URLPattern]:
        return [
            path("now/", self.admin_view(views.now), name="now"),
            path("approvals/", self.admin_view(inbox.page), name="inbox"),
            path("approvals/changes/", self.admin_view(inbox.changes), name="inbox_changes"),
            path(
                "approvals/session/<str:session_id>/",
                self.admin_view(card_page.of_session),
                name="session_approval",
            ),
            path("signed-in/", self.admin_view(still_signed_in.check)),
            path("spend/", self.admin_view(spend.page), name="spend"),
            path("cluster/", self.admin_view(cluster.page), name="cluster"),
            *experiments.patterns(self.admin_view),
            *hosting.patterns(self.admin_view),
            *editor_urls.patterns(self.admin_view),
        ]

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        pages = navigation.allowed_pages(request)
        if navigation.DASHBOARD in pages:
            return views.page(request)
        if pages:
            return redirect(pages[0].url)
        return _notice(request, 200, "No rights yet", "Ask an administrator to add you to a group.")

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        context = {"title": "Sign in", "needs_setup": first_admin.is_needed()}
        context["has_oidc"] = bool(get_config().oidc_issuer)
        response: HttpResponse = super().login(request, context)
        return response

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response: HttpResponse = super().password_change(request, extra_context)
        if response.status_code == 302:
            audit.record(
                principal(request), "staff.password", staff=str(request.user), password="set"
            )
        return response

    def admin_view(self, view: View, cacheable: bool = False) -> View:
        @wraps(view)
        def explained(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            # No stored text holds a NUL, and PostgreSQL refuses even to look for one.
            if "%00" in request.META.get("QUERY_STRING", ""):
                return _notice(request, 400, "Bad address", "The address holds a NUL character.")
            try:
                return view(request, *args, **kwargs)
            except PermissionDenied:
                return _notice(request, 403, "Not allowed", f"You lack a permission. {_ASK}")
            except Http404:
                return _notice(request, 404, "Not found", "It may have been deleted.")

        guarded: View = super().admin_view(explained, cacheable)
        return guarded


def _notice(request: HttpRequest, status: int, title: str, text: str) -> HttpResponse:
    return render_page(request, "notice", title, status=status, text=text)
