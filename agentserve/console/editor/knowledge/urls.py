"""The addresses of the knowledge pages, under the admin's."""

from agentserve.console.editor.knowledge import views
from agentserve.console.pages import View
from agentserve.loader.folder import SLUG

_AGENT = f"agents/(?P<slug>{SLUG.pattern})"
_DRAFT, _LIVE = f"{_AGENT}/draft/knowledge", f"{_AGENT}/(?P<live>knowledge)"

ROUTES: list[tuple[str, View, str]] = [
    (f"{_DRAFT}/upload", views.upload, "editor_knowledge_upload"),
    (f"{_DRAFT}/delete", views.delete, "editor_knowledge_delete"),
    (f"{_DRAFT}/settings", views.save_settings, "editor_knowledge_settings"),
]
for base, name in ((_DRAFT, "editor_knowledge"), (_LIVE, "agent_knowledge")):
    ROUTES += [
        (base, views.page, name),
        (f"{base}/status", views.status, f"{name}_status"),
        (f"{base}/search", views.try_search, f"{name}_search"),
        (f"{base}/retry", views.retry, f"{name}_retry"),
        (f"{base}/documents/(?P<key>[0-9a-f]{{32}})", views.document, f"{name}_document"),
    ]
