"""The page that django-axes shows after too many failed logins."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from agentserve.console.pages import render_page


def page(request: HttpRequest, response: object, credentials: object) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    text = (
        f"This account is locked for your address. Wait {seconds // 60} minutes without trying, "
        "or ask an administrator to unlock it under Failed logins."
    )
    locked = render_page(request, "auth/page", "Too many failed logins", status=429, text=text)
    locked["Retry-After"] = seconds
    return locked
