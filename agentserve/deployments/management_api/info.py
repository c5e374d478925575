"""Routes that describe the caller and the API."""

from functools import cache
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.urls import get_resolver
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve import __version__
from agentserve.access.permissions import any_caller
from agentserve.config import get_config
from agentserve.deployments.api import CallerView, ManagementView
from agentserve.deployments.management_api import schemas
from agentserve.web.origin import origin_of
from agentserve.web.routes import reply, route

_DOCUMENTED = ("agentserve.deployments.management_api.urls", "agentserve.connections.api")


class WhoamiView(CallerView):
    @any_caller
    @route("whoami", schemas.Identity)
    def get(self, request: Request) -> HttpResponse:
        """Say who the caller is. Any admitted caller may ask."""
        caller, config = self.caller, get_config()
        limits = schemas.UploadLimits(
            bytes=config.max_body_bytes,
            unpacked_bytes=config.max_source_bytes,
            files=config.max_source_files,
        )
        return reply(
            schemas.Identity(
                principal=caller.principal,
                rights=sorted(caller.rights),
                agent=caller.only_agent or None,
                upload_limits=limits,
            )
        )


class OpenApiView(ManagementView):
    @route("getManagementOpenApi", OpenApiTypes.OBJECT)
    def get(self, request: Request) -> HttpResponse:
        """Read this document."""
        return JsonResponse(_document() | {"servers": [{"url": origin_of(request)}]})


@cache
def _document() -> dict[str, Any]:
    from drf_spectacular.generators import SchemaGenerator

    patterns = [route for urls in _DOCUMENTED for route in get_resolver(urls).url_patterns]
    document = dict(SchemaGenerator(patterns=patterns).get_schema(public=True))  # type: ignore[no-untyped-call]
    document["info"] = {"title": "agentserve management", "version": __version__}
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return document
