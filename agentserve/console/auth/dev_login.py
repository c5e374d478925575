"""The signed-in link of `--dev`. Its login counts only under `--dev`, on direct loopback."""

import hmac
import secrets
from collections.abc import Callable
from typing import Any

from django.contrib.auth import get_user_model, login
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.hashers import make_password
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache

from agentserve.access import dev_login_scope
from agentserve.access.loopback import not_direct_loopback
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.console.pages import render_page

# No form accepts this name, so it cannot be a person's account.
USERNAME = "dev (local)"

_TOKEN = secrets.token_urlsafe(24)


class DevBackend(BaseBackend):
    def get_user(self, user_id: int) -> Any:
        return (
            get_user_model().objects.filter(pk=user_id, is_active=True).first()
            if dev_login_scope.counts.get()
            else None
        )


class DevLoginMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not get_config().dev:
            raise MiddlewareNotUsed
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with dev_login_scope.of_request(request):
            return self.get_response(request)


def link() -> str:
    return f"{reverse('dev_login')}?token={_TOKEN}"


@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    if why := _refusal(request):
        return render_page(request, "auth/page", "This link does not work", status=403, text=why)
    rights = {"is_staff": True, "is_superuser": True, "password": make_password(None)}
    user, _ = get_user_model().objects.get_or_create(username=USERNAME, defaults=rights)
    login(request, user, f"{__name__}.{DevBackend.__name__}")
    return redirect(_landing())


def _refusal(request: HttpRequest) -> str:
    if not get_config().dev:
        return "The server is not running under --dev."
    if why := not_direct_loopback(request):
        return f"It signs in only a browser on the server's own machine, and {why}."
    if not hmac.compare_digest(request.GET.get("token", "").encode(), _TOKEN.encode()):
        return "The server prints a new link each time it starts. Open the latest one."
    return ""


def _landing() -> str:
    if not get_config().playground:
        return reverse("admin:index")
    slugs = list(catalog.mounts)
    return catalog.playground_path(slugs[0]) if len(slugs) == 1 else "/"
