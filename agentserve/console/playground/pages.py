"""What all pages share: their headers, and how a browser is told no."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from agentserve.config import get_config
from agentserve.console.pages import View
from agentserve.web import errors
from agentserve.web.errors import Refusal

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_HEADINGS = {401: "Sign in", 403: "You have no access to this", 404: "Nothing is here"}


def show(
    request: HttpRequest, template: str, context: Mapping[str, Any], status: int = 200
) -> HttpResponse:
    staff = request.user.is_staff
    common = {
        "has_index": get_config().playground,
        "has_manual": get_config().docs,
        "staff": staff,
        "signed_in": staff or settings.TOKEN_COOKIE_NAME in request.COOKIES,
    }
    response = render(request, f"playground/{template}.html", {**common, **context}, status=status)
    response["Content-Security-Policy"] = CONTENT_POLICY
    response["Cache-Control"] = "no-store"
    return response


def page(view: View) -> View:
    """Answer a browser's refused request with a page, and a program's with the envelope."""

    @wraps(view)
    def answer(request: HttpRequest, **route: str) -> HttpResponse:
        try:
            return view(request, **route)
        except Refusal as refusal:
            return _refused(request, refusal) if _wants_page(request) else refusal.response()

    return answer


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if "/v1/" in f"{request.path}/" or not _wants_page(request):
        return errors.not_found(request, exception)
    return _refused(request, Refusal("not_found", f"There is no page at {request.path}."))


def _wants_page(request: HttpRequest) -> bool:
    return "text/html" in request.headers.get("Accept", "")


def _refused(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    stranger = refusal.status == 401
    # The policy's words for a missing credential are about headers, which is no help here.
    obvious = stranger and settings.TOKEN_COOKIE_NAME not in request.COOKIES
    context = {
        "heading": _HEADINGS.get(refusal.status, "This page cannot be shown"),
        "reason": "This server needs a staff login or a token." if obvious else str(refusal),
        "offer_sign_in": refusal.status in (401, 403),
        "next": request.get_full_path(),
        # A link on another site arrives without the token's cookie, which is SameSite=Strict.
        "try_again": stranger and request.headers.get("Sec-Fetch-Site") == "cross-site",
    }
    return show(request, "refused", context, refusal.status)
