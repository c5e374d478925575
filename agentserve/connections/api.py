"""The management routes behind `agentserve mcp oauth --store`."""

from django.http import HttpResponse
from django.urls import path
from pydantic import Field
from rest_framework.request import Request

from agentserve.catalog import catalog
from agentserve.connections import sign_in
from agentserve.deployments.api import ManagementView
from agentserve.harness.mcp_client.remote import ServerConfig
from agentserve.web.json import Body, read_body
from agentserve.web.routes import Ok, reply, route


class SignInStart(Body):
    port: int = Field(ge=1, le=65535, description="Where the caller listens, on 127.0.0.1.")


class SignInStarted(Ok):
    url: str
    state: str


class SignInFinish(Body):
    callback_url: str = Field(max_length=20_000)


class SignedOut(Ok):
    revoked: bool


class SignInView(ManagementView):
    @route("startMcpSignIn", SignInStarted, SignInStart)
    def post(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Begin an MCP connection's OAuth sign-in, and get the address to open in a browser."""
        redirect_uri = sign_in.loopback_uri(read_body(SignInStart, request.body).port)
        started = sign_in.start(self._remote(slug, name), redirect_uri, self.caller.principal)
        return reply(SignInStarted(url=started.url, state=started.state))

    @route("finishMcpSignIn", Ok, SignInFinish)
    def put(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Finish it with the address that the browser came back to. The server keeps the tokens."""
        url, principal = read_body(SignInFinish, request.body).callback_url, self.caller.principal
        sign_in.finish(self._remote(slug, name), url, principal, principal)
        return reply(Ok())

    @route("signOutOfMcp", SignedOut)
    def delete(self, request: Request, slug: str, name: str) -> HttpResponse:
        """Delete an MCP connection's tokens, and revoke them if their issuer can."""
        revoked = sign_in.sign_out(self._remote(slug, name), self.caller.principal)
        return reply(SignedOut(revoked=revoked))

    def _remote(self, slug: str, name: str) -> ServerConfig:
        remote = sign_in.find_remote(catalog.get(slug).loaded(), name)
        self.caller.require_reach(remote.owner)
        return remote


urlpatterns = [path("v1/agents/<str:slug>/connections/<str:name>/oauth", SignInView.as_view())]
