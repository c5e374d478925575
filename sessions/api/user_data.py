"""Routes that export and erase all that is held about an end user."""

from django.http import HttpResponse, HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from pydantic import Field
from rest_framework.request import Request

from agentserve.access.end_users.admission import principal_for
from agentserve.access.permissions import needs
from agentserve.deployments.api import AgentView
from agentserve.web.pooled_handler import Download
from agentserve.web.routes import Ok, reply, route
from sessions.erasure.erase import erase_user
from sessions.erasure.export import export_user


class UserErased(Ok):
    finished: bool = Field(description="If false, the erasure goes on in the background.")


class UserView(AgentView):
    @needs("users")
    @route("eraseUser", UserErased)
    def delete(self, request: Request, slug: str, userId: str) -> HttpResponse:
        """Erase all that is held about a customer or a visitor. It is safe to repeat."""
        return reply(UserErased(finished=erase_user(self.caller, slug, principal_for(userId))))


class UserExportView(AgentView):
    @needs("users")
    @route("exportUser", OpenApiTypes.BINARY, media_type="application/zip")
    def get(self, request: Request, slug: str, userId: str) -> HttpResponseBase:
        """Download all that is held about a customer or a visitor, as a zip."""
        return Download(export_user(self.caller, slug, principal_for(userId)), f"{slug}-user.zip")
