"""The way to the provider and back. django-allauth speaks the protocol, and stores nothing."""

import logging
from datetime import timedelta
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.contrib import admin
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from agentserve.config import get_config
from agentserve.console.auth.oidc.accounts import account_for
from agentserve.console.pages import render_page
from agentserve.web.errors import Refusal
from agentserve.web.origin import origin_of

logger = logging.getLogger("agentserve.oidc")

# The provider is asked only at sign-in, so this is how long a change there can take to count.
_LOGIN_LASTS = timedelta(hours=12)
# The errors of `requests` are OSErrors, and an answer of the wrong shape gives one of the others.
_PROVIDER_FAULTS = (OSError, KeyError, ValueError)
_FAILED = (
    "The provider could not be reached, or its answer was not valid. The server's log says more."
)

# The library's lists would offer a second way to set a provider up.
admin.site.unregister(
    [m for m in list(admin.site._registry) if m.__module__.startswith("allauth.")]
)


class _Protocol(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def get_callback_url(self, request: HttpRequest, app: Any) -> str:
        """Behind a proxy, the request does not tell the address that people use."""
        return origin_of(request) + reverse("oidc_callback")


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]
    oauth2_adapter_class = _Protocol


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def get_provider(self, request: HttpRequest, provider: str, client_id: Any = None) -> _Provider:
        config = get_config()
        app = SocialApp(
            provider=_Provider.id,
            provider_id="oidc",
            client_id=config.oidc_client_id,
            secret=config.oidc_client_secret.get_secret_value()
            if config.oidc_client_secret
            else "",
            settings={
                "server_url": str(config.oidc_issuer).rstrip("/"),
                "scope": sorted({"openid", *config.oidc_scopes}),
                "oauth_pkce_enabled": True,
            },
        )
        return _Provider(request, app)

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Take over here, so that none of the library's own rules for matching accounts apply."""
        answers = sociallogin.account.extra_data
        token, profile = answers["id_token"], answers["userinfo"]
        if profile["sub"] != token["sub"]:
            raise ValueError("The profile is about someone other than the ID token is.")
        claims = profile | token
        # An address counts as verified only if the answer that says so is about that address.
        about_email = token if "email" in token and "email_verified" in token else profile
        claims |= {name: about_email.get(name) for name in ("email", "email_verified")}
        try:
            user = account_for(claims)
        except Refusal as refusal:
            raise ImmediateHttpResponse(_refused(request, str(refusal), 403)) from None
        login(request, user, "django.contrib.auth.backends.ModelBackend")
        request.session.set_expiry(_LOGIN_LASTS)
        raise ImmediateHttpResponse(redirect(sociallogin.state["next"]))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Any = None, **details: Any
    ) -> None:
        if exception:
            raise ImmediateHttpResponse(_failed(request, exception))
        if "state" in details["extra_context"]:
            logger.warning("The provider refused a sign-in: %r", request.GET.get("error", "")[:100])
            text = "The sign-in was cancelled, or the provider refused it."
        else:
            text = "This sign-in has expired, or was begun in another browser. Start again."
        raise ImmediateHttpResponse(_refused(request, text, 403))


@never_cache
@require_POST
def begin(request: HttpRequest) -> HttpResponse:
    wanted = request.POST.get("next", "")
    is_ours = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    provider = Adapter(request).get_provider(request, "oidc")
    try:
        response: HttpResponse = provider.redirect(
            request, "login", wanted if is_ours else reverse("admin:index")
        )
    except _PROVIDER_FAULTS as error:
        return _failed(request, error)
    return response


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    try:
        response: HttpResponse = OAuth2CallbackView.adapter_view(_Protocol(request, "oidc"))(
            request
        )
    except _PROVIDER_FAULTS as error:
        return _failed(request, error)
    return response


def _failed(request: HttpRequest, error: BaseException) -> HttpResponse:
    logger.error(
        "A sign-in through %s failed: %r", get_config().oidc_issuer, error.__cause__ or error
    )
    return _refused(request, _FAILED, 502)


def _refused(request: HttpRequest, text: str, status: int) -> HttpResponse:
    return render_page(request, "auth/page", "You are not signed in", status=status, text=text)


urlpatterns = [
    path("login/", begin, name="oidc_login"),
    path("callback/", callback, name="oidc_callback"),
]
