"""Signs a browser in with a token, and out again."""

from django.conf import settings
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from agentserve.access.authentication import token_holder
from agentserve.access.loopback import is_local_token
from agentserve.console.playground.pages import show
from agentserve.web.errors import Refusal


def sign_in(request: HttpRequest) -> HttpResponse:
    target = request.POST.get("next") or request.GET.get("next", "")
    if not (target.startswith("/") and url_has_allowed_host_and_scheme(target, None)):
        target = "/"
    onward = HttpResponseRedirect(target)
    form = {"heading": "Sign in", "offer_sign_in": True, "next": target}
    if request.method != "POST":
        return onward if "again" in request.GET else show(request, "refused", form)
    token = request.POST.get("token", "").strip()
    try:
        if not is_local_token(token):
            token_holder(token)
    except Refusal as refusal:
        return show(request, "refused", form | {"token_error": str(refusal)}, refusal.status)
    logout(request)  # A staff login would take precedence over the token.
    onward.set_cookie(
        settings.TOKEN_COOKIE_NAME,
        token,
        max_age=settings.SESSION_COOKIE_AGE,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return onward


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    logout(request)
    response = HttpResponseRedirect("/")
    response.delete_cookie(settings.TOKEN_COOKIE_NAME, samesite="Strict")
    return response
