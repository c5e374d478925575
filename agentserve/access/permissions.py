"""The policy as DRF's authentication and permission classes. `request.auth` is the `Caller`.

They raise `Refusal` and never return False, because DRF's own errors name no cause or cure.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from django.contrib.auth.models import AnonymousUser
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from agentserve.access.authentication import identify
from agentserve.access.callers import Caller
from agentserve.access.end_users.routes import check_route, is_open
from agentserve.access.rights import Right
from agentserve.web.errors import Refusal
from agentserve.web.routes import Handler

if TYPE_CHECKING:  # That module loads this one, for its defaults.
    from rest_framework.views import APIView


class CallerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, Caller]:
        context, http = request.parser_context or {}, request._request
        caller = identify(http, context["kwargs"].get("slug", ""))
        # Here, so that it holds whatever permission classes a view has.
        check_route(caller, http, is_open=is_open(type(context["view"]), str(http.method)))
        return AnonymousUser(), caller


def caller_of(request: Request) -> Caller:
    return cast(Caller, request.auth)


def needs(right: Right | None) -> Callable[[Handler], Handler]:
    """Tell `HasRight` which right a handler needs."""

    def declare(handler: Handler) -> Handler:
        vars(handler)["right"] = right
        return handler

    return declare


def any_caller(handler: Handler) -> Handler:
    """Let in every admitted caller. What each may see or change is then decided by session."""
    return needs(None)(handler)


class HasRight(BasePermission):
    """The default. It refuses everyone a handler that has neither `needs` nor `any_caller`."""

    def has_permission(self, request: Request, view: "APIView") -> bool:
        # To answer OPTIONS, DRF asks again with a copy of the request that has another method.
        method = str(request._request.method).lower()
        if method == "options" or method not in view.http_method_names or not hasattr(view, method):
            return True  # No handler of ours runs.
        declared = vars(getattr(view, method))
        if "right" not in declared:
            raise Refusal("forbidden", "This route does not say which right it needs.")
        if right := declared["right"]:
            caller_of(request).require(right)
        return True


class MayDeploy(BasePermission):
    """It checks the right before the agent, so that others learn no slugs."""

    def has_permission(self, request: Request, view: "APIView") -> bool:
        caller = caller_of(request)
        if not caller.can("deploy"):
            raise Refusal(
                "forbidden",
                f"This needs the right to deploy, which {caller.principal} lacks. "
                "`agentserve manage create_token NAME --scope deploy` on the server makes a token.",
            )
        if "slug" in view.kwargs:
            caller.require_reach(view.kwargs["slug"])
        return True
