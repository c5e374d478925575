"""The admin's sidebar. A new page is one line of `SECTIONS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from agentserve.config import get_config
from agentserve.console.approvals import inbox
from agentserve.console.monitoring import spend


class Page(NamedTuple):
    title: str
    icon: str
    route: str
    permission: str
    badge: Callable[[HttpRequest], int] | None = None

    @property
    def url(self) -> str:
        return reverse(f"admin:{self.route}")


def _list(title: str, icon: str, app: str, model: str) -> Page:
    return Page(title, icon, f"{app}_{model}_changelist", f"{app}.view_{model}")


DASHBOARD = Page("Dashboard", "monitoring", "index", "agent_sessions.view_turn")

SECTIONS = {
    "": [
        DASHBOARD,
        Page("Inbox", "inbox", "inbox", inbox.PERMISSION, inbox.count),
        Page("Spend", "payments", "spend", spend.PERMISSION),
    ],
    "Hosting": [
        Page("Agents", "smart_toy", "agents", "deployments.view_deployment"),
        Page("Secrets", "password", "secrets", "deployments.view_secret"),
        Page("Model providers", "cloud", "providers", "deployments.change_secret"),
        Page("MCP connections", "cable", "connections", "connections.view_sharedconnection"),
        _list("Schedules", "schedule", "schedules", "schedule"),
        _list("Notifications", "notifications", "notifications", "target"),
        Page("Cluster", "lan", "cluster", "agent_sessions.view_node"),
        _list("Audit trail", "history", "deployments", "auditentry"),
    ],
    "Conversations": [
        _list("Sessions", "forum", "agent_sessions", "session"),
        _list("End users", "face", "deployments", "enduser"),
        _list("Turns", "sync_alt", "agent_sessions", "turn"),
        _list("Approvals", "fact_check", "agent_sessions", "approval"),
        _list("Deliveries", "swap_vert", "channels_app", "delivery"),
        _list("Reminders", "alarm", "schedules", "reminder"),
        Page("Experiments", "science", "experiments", "experiments.view_experiment"),
        _list("Memory", "database", "memory", "entry"),
    ],
    "Access": [
        _list("Tokens", "key", "deployments", "token"),
        _list("Users", "person", "auth", "user"),
        _list("Groups", "group", "auth", "group"),
        _list("Failed logins", "lock", "axes", "accessattempt"),
    ],
}


def allowed_pages(request: HttpRequest) -> list[Page]:
    pages = [page for section in SECTIONS.values() for page in section]
    return [page for page in pages if request.user.has_perm(page.permission)]


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    allowed = allowed_pages(request)
    sections: list[dict[str, Any]] = [
        {"title": title, "items": [_item(request, page) for page in pages if page in allowed]}
        for title, pages in SECTIONS.items()
    ]
    may_play = any(request.user.has_perm(f"agent_sessions.{v}_session") for v in ("add", "view"))
    if get_config().playground and may_play:
        playground = {"title": "Playground", "icon": "play_circle", "link": "/", "active": False}
        sections[0]["items"].append(playground)
    return sections


def _item(request: HttpRequest, page: Page) -> dict[str, Any]:
    return {
        "title": page.title,
        "icon": page.icon,
        "link": page.url,
        "badge": page.badge(request) if page.badge else 0,
        "badge_variant": "primary",
    }
