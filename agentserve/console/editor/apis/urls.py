"""The addresses of the tab's pages."""

from agentserve.console.editor.apis import pages, try_page
from agentserve.console.pages import View


def routes(draft: str) -> list[tuple[str, View, str]]:
    # No API's name starts with a hyphen, so one may be called "new".
    api, operation = f"{draft}/apis/(?P<name>[A-Za-z0-9][\\w-]*)", "(?P<operation>[\\w-]+)"
    return [
        (f"{draft}/apis", pages.listing, pages.TAB),
        (f"{draft}/apis/-/new", pages.source, "editor_api_source"),
        (f"{draft}/apis/-/request", pages.by_hand, "editor_api_request"),
        (api, pages.settings, "editor_api"),
        (f"{api}/document", pages.source, "editor_api_source"),
        (f"{api}/requests", pages.by_hand, "editor_api_request"),
        (f"{api}/requests/{operation}", pages.by_hand, "editor_api_request"),
        (f"{api}/try/{operation}", try_page.page, "editor_api_try"),
        (f"{api}/remove", pages.remove, "editor_api_remove"),
    ]
