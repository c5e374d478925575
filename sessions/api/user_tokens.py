"""Routes that give end users their tokens, and that let a visitor sign in."""

import time
from datetime import UTC, datetime
from typing import Any

from django.http import HttpResponse
from pydantic import Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agentserve.access.authentication import require_listed_origin
from agentserve.access.end_users import admission, tokens, visitors
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.deployments.api import AgentView
from agentserve.sdk.principals import PERSON, VISITOR, person
from agentserve.web.client_address import client_address
from agentserve.web.errors import Refusal
from agentserve.web.json import Body, read_body
from agentserve.web.routes import Ok, reply, route
from sessions.actions.sign_in import sign_in
from sessions.api.schemas import UserDetails


class UserTokenRequest(UserDetails):
    seconds: int = Field(3600, gt=0, le=24 * 3600, strict=True)


class UserToken(Ok):
    token: str
    expires_at: datetime
    user_id: str


class SignIn(Body):
    visitor_token: str = Field(max_length=1000)


class SignedIn(Ok):
    sessions: int


class UserTokenView(AgentView):
    @needs("users")
    @route("createUserToken", UserToken, UserTokenRequest)
    def post(self, request: Request, slug: str, userId: str) -> HttpResponse:
        """Make a token with which one customer's browser or app can chat with this agent."""
        self.caller.require("chat")
        body = read_body(UserTokenRequest, request.body or b"{}")
        try:
            principal = person(userId)
        except ValueError as error:
            raise Refusal("invalid_request", str(error)) from None
        admission.require_admitted(slug, principal)
        details = {"name": body.name, "claims": body.claims, "made_by": self.caller.principal}
        return _token(slug, principal, body.seconds, **details)


class VisitorsView(APIView):
    authentication_classes = ()
    permission_classes = ()
    http_method_names = ["post"]

    @open_to_end_users
    @route("createVisitor", UserToken)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Make a token for an anonymous visitor. It needs no credential."""
        if not visitors.are_welcome(slug):
            message = "No agent here takes visitors. That needs Users(visitors=True)."
            raise Refusal("not_found", message)
        require_listed_origin(request._request, slug)
        principal = visitors.new_principal(slug, client_address(request._request))
        return _token(slug, principal, visitors.TOKEN_SECONDS)


class SignInView(AgentView):
    @needs("chat")
    @open_to_end_users
    @route("signInVisitor", SignedIn, SignIn)
    def post(self, request: Request, slug: str) -> HttpResponse:
        """Give the calling customer the conversations and the memory of a visitor's token."""
        if not self.caller.principal.startswith(PERSON):
            raise Refusal("forbidden", "Call this as the customer who has signed in.")
        sent = read_body(SignIn, request.body).visitor_token
        try:
            visitor = tokens.read(sent)
            if visitor.agent != slug or not visitor.principal.startswith(VISITOR):
                raise Refusal("forbidden", "It is not the token of a visitor of this agent.")
            admission.require_admitted(slug, visitor.principal, visitor.issued_at)
        except Refusal as refusal:
            # A 401 would say that the customer's own credential is at fault.
            raise Refusal("forbidden", f"visitorToken: {refusal}") from None
        return reply(SignedIn(sessions=sign_in(slug, visitor.principal, self.caller.principal)))


def _token(slug: str, principal: str, seconds: int, **details: Any) -> HttpResponse:
    until = int(time.time()) + seconds
    made = UserToken(
        token=tokens.issue(slug, principal, until, **details),
        expires_at=datetime.fromtimestamp(until, UTC),
        user_id=principal.removeprefix(PERSON),
    )
    response = reply(made)
    response["Cache-Control"] = "no-store"
    return response
