"""The editor's addresses, under the admin's."""

from collections.abc import Callable

from django.urls import URLPattern, re_path

from agentserve.console.editor import settings_tab
from agentserve.console.pages import View
from agentserve.loader.folder import SLUG

_DRAFT = f"agents/(?P<slug>{SLUG.pattern})/draft"

_ROUTES: list[tuple[str, View, str]] = [
    (_DRAFT, settings_tab.page, "editor"),
]


def patterns(admin_view: Callable[[View], View]) -> list[URLPattern]:
    return [re_path(rf"^{route}/\Z", admin_view(view), name=name) for route, view, name in _ROUTES]
