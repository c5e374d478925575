"""The hosting pages' addresses, under the admin's."""

from collections.abc import Callable

from django.urls import URLPattern, re_path

from agentserve.console.hosting import (
    connections,
    controls,
    generations,
    logs,
    overview,
    processes,
    secrets,
    slack,
    sources,
    use_it,
)
from agentserve.console.hosting.model_settings import model_prices, providers
from agentserve.console.pages import View
from agentserve.loader.folder import SLUG

_AGENT = f"agents/(?P<slug>{SLUG.pattern})"
_GENERATION = rf"{_AGENT}/generations/(?P<number>[0-9]{{1,9}})"
_SOURCE = "(?P<source>form|git|upload)"
_BUTTON = "(?P<button>redeploy|rollback|stop|start|rotate-token|(?:gate|confine)-(?:on|off))"
_CONNECTION_BUTTON = "(?P<button>connect|disconnect|test|delete)"

_ROUTES: list[tuple[str, View, str]] = [
    ("agents", overview.listing, "agents"),
    # No slug starts with a hyphen, so an agent may be called "new".
    (f"agents/-/new/{_SOURCE}", sources.page, "agent_source"),
    (_AGENT, overview.page, "agent"),
    (f"{_AGENT}/changes", overview.changes, "agent_changes"),
    (f"{_AGENT}/processes", processes.section, "agent_processes"),
    (f"{_AGENT}/edit/{_SOURCE}", sources.page, "agent_source"),
    (f"{_AGENT}/{_BUTTON}", controls.run_action, "agent_action"),
    (f"{_AGENT}/delete", controls.delete, "agent_delete"),
    (_GENERATION, generations.page, "generation"),
    (f"{_GENERATION}/export", generations.export, "generation_export"),
    (f"{_AGENT}/use", use_it.page, "agent_use"),
    (f"{_AGENT}/logs", logs.page, "agent_logs"),
    (f"{_AGENT}/logs/more", logs.more, "agent_logs_more"),
    (f"{_AGENT}/secrets", secrets.page, "secrets"),
    (f"{_AGENT}/providers", providers.page, "providers"),
    (f"{_AGENT}/providers/test", providers.try_model, "providers_test"),
    (f"{_AGENT}/providers/models", providers.list_models, "providers_models"),
    (f"{_AGENT}/providers/prices", model_prices.change, "providers_prices"),
    (f"{_AGENT}/slack", slack.page, "slack"),
    (f"{_AGENT}/slack/status", slack.status, "slack_status"),
    (f"{_AGENT}/slack/check", slack.check, "slack_check"),
    ("connections", connections.listing, "connections"),
    ("connections/-/new", connections.edit, "connection"),
    ("connections/(?P<name>[A-Za-z0-9][A-Za-z0-9_-]*)", connections.edit, "connection"),
    (f"connections/-/{_CONNECTION_BUTTON}", connections.run_action, "connection_action"),
    ("connections/-/callback/(?P<issuer_hash>[0-9a-f]+)", connections.callback, "mcp_callback"),
    ("secrets", secrets.page, "secrets"),
    ("providers", providers.page, "providers"),
    ("providers/test", providers.try_model, "providers_test"),
    ("providers/models", providers.list_models, "providers_models"),
    ("providers/prices", model_prices.change, "providers_prices"),
]


def patterns(admin_view: Callable[[View], View]) -> list[URLPattern]:
    return [re_path(rf"^{route}/\Z", admin_view(view), name=name) for route, view, name in _ROUTES]
