"""The editor's addresses, under the admin's."""

from collections.abc import Callable

from django.urls import URLPattern, re_path

from agentserve.console.editor import chat, evals_tab, publish, settings_tab
from agentserve.console.editor.apis import urls as apis
from agentserve.console.editor.knowledge import urls as knowledge
from agentserve.console.pages import View
from agentserve.loader.folder import SLUG

_DRAFT = f"agents/(?P<slug>{SLUG.pattern})/draft"

_ROUTES: list[tuple[str, View, str]] = [
    (_DRAFT, settings_tab.page, "editor"),
    (f"{_DRAFT}/chat", chat.page, "editor_chat"),
    (f"{_DRAFT}/preview", chat.preview, "editor_preview"),
    (f"{_DRAFT}/publish", publish.page, "editor_publish"),
    (f"{_DRAFT}/discard", publish.discard, "editor_discard"),
    (f"{_DRAFT}/evals", evals_tab.page, "editor_evals"),
    (f"{_DRAFT}/evals/new", evals_tab.save, "editor_eval_new"),
    (f"{_DRAFT}/evals/remove", evals_tab.remove, "editor_eval_remove"),
    *knowledge.ROUTES,
    *apis.routes(_DRAFT),
]


def patterns(admin_view: Callable[[View], View]) -> list[URLPattern]:
    return [re_path(rf"^{route}/\Z", admin_view(view), name=name) for route, view, name in _ROUTES]
