"""What every page of the console's own needs: the admin's frame, a permission, a name to log."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Page
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentserve.access.authentication import staff_caller
from agentserve.access.callers import Caller
from agentserve.access.staff import principal_of

View = Callable[..., HttpResponse]


def render_from(
    folder: str, request: HttpRequest, name: str, title: str, /, status: int = 200, **context: Any
) -> HttpResponse:
    context = admin.site.each_context(request) | {"title": title} | context
    return render(request, f"{folder}/{name}.html", context, status=status)


render_page = partial(render_from, "console")


def paged(page: "Page[Any]") -> dict[str, Any]:
    """The context of `console/pagination.html`."""
    numbers = page.paginator.get_elided_page_range(page.number, on_each_side=1, on_ends=1)
    return {"page": page, "numbers": list(numbers)}


def require(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def caller_of(request: HttpRequest) -> Caller:
    """It is read once for a request, because a page and its sidebar both need it."""
    if "console_caller" not in vars(request):
        vars(request)["console_caller"] = staff_caller(request.user)
    caller: Caller = vars(request)["console_caller"]
    return caller


def principal(request: HttpRequest) -> str:
    return principal_of(request.user)
