"""Which routes an end user may call. A route is closed to them unless it says otherwise.

`/v1/mcp` has no view, and is open. A session's stream and WebSocket go by `StreamView`.
"""

from collections.abc import Callable

from django.http import HttpRequest

from agentserve.access.callers import Caller
from agentserve.access.end_users.inputs import check_headers
from agentserve.web.errors import Refusal
from agentserve.web.routes import Handler


def open_to_end_users(handler: Handler) -> Handler:
    """Let end users call an API handler, and their browsers too, from the agent's origins."""
    vars(handler)["end_users"] = True
    return handler


def is_open(view_class: type | None, method: str) -> bool:
    handler = getattr(view_class, "get" if method == "HEAD" else method.lower(), None)
    return getattr(handler, "end_users", False) is True


def check_route(caller: Caller, request: HttpRequest, *, is_open: bool) -> None:
    """It comes before any look-up, so the answer is the same whatever the path names."""
    if not caller.is_end_user:
        return
    if not is_open:
        raise Refusal("forbidden", "An end user cannot call this route.")
    check_headers(request)


def open_methods(view: Callable[..., object]) -> list[str]:
    """Return the methods that end users may send to a view, as `django.urls.resolve` gives it."""
    view_class = getattr(view, "view_class", None)
    names = (name.upper() for name in getattr(view_class, "http_method_names", ()))
    return [method for method in names if is_open(view_class, method)]
