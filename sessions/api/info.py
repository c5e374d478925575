"""Routes that describe an agent: `info` and OpenAPI."""

import copy
import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from django.http import HttpResponse, JsonResponse
from django.urls import URLPattern, URLResolver
from drf_spectacular.types import OpenApiTypes
from rest_framework.request import Request

from agentserve import Tool, __version__
from agentserve.access.agent_info import describe_for, may_inspect
from agentserve.access.end_users.admission import HEADER
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller
from agentserve.catalog import catalog
from agentserve.connections.manager import connection_manager
from agentserve.deployments.api import AgentView
from agentserve.harness.tools.shell import Script
from agentserve.loader import Project
from agentserve.web.origin import origin_of
from agentserve.web.pool import in_pool
from agentserve.web.pooled_handler import Later
from agentserve.web.routes import route

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer", "description": "A service's or an end user's."},
    "user": {
        "type": "apiKey",
        "in": "header",
        "name": HEADER,
        "description": "The percent-encoded id of the customer whom a backend acts for.",
    },
}


class InfoView(AgentView):
    @any_caller
    @open_to_end_users
    @route("getInfo", OpenApiTypes.OBJECT)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Read what was discovered in the agent's folder, with its tools and MCP servers."""
        project = self.mount.loaded()
        if self.caller.is_end_user:  # They are shown no tools, so no MCP server is asked.
            return JsonResponse({"ok": True, **describe_for(self.caller, project)})
        return _with_mcp(project, lambda found: {"ok": True, **describe_for(self.caller, found)})


class OpenApiView(AgentView):
    # `agentserve.urls` gives both, because later apps have routes under an agent too.
    patterns: Sequence[URLPattern | URLResolver] = ()
    add_channels: Callable[[dict[str, Any], Project], None] | None = None

    @any_caller
    @route("getOpenApi", OpenApiTypes.OBJECT)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """Read this document."""
        project = self.mount.loaded()
        document = copy.deepcopy(_common_document(*self.patterns))
        document["info"] = {"title": project.agent.name or slug, "version": __version__}
        document["servers"] = [{"url": origin_of(request) + catalog.prefix(slug)}]
        document["components"]["securitySchemes"] = dict(_SECURITY_SCHEMES)
        document["security"] = [{"token": []}, {"token": [], "user": []}, {}]
        return _with_mcp(project, partial(self._complete, document))

    def _complete(self, document: dict[str, Any], project: Project) -> dict[str, Any]:
        inspects = may_inspect(self.caller)
        for tool in project.tools.values() if inspects or self.caller.can("tools") else ():
            if not isinstance(tool, Script):
                _add_tool(document, tool)
        if inspects and self.add_channels:
            self.add_channels(document, project)
        return document


def _with_mcp(project: Project, describe: Callable[[Project], dict[str, Any]]) -> HttpResponse:
    async def answer() -> HttpResponse:
        with_servers = await connection_manager.add_all_tools(project)
        return await in_pool(lambda: JsonResponse(describe(with_servers)))

    return (
        Later(answer) if connection_manager.applies_to(project) else JsonResponse(describe(project))
    )


@cache
def _common_document(*patterns: URLPattern | URLResolver) -> dict[str, Any]:
    from drf_spectacular.generators import SchemaGenerator

    generator = SchemaGenerator(patterns=patterns)  # type: ignore[no-untyped-call]
    return dict(generator.get_schema(public=True))  # type: ignore[no-untyped-call]


def add_schema(document: dict[str, Any], name: str, schema: Any) -> dict[str, str]:
    local = '"$ref": "#/'
    document["components"]["schemas"][name] = json.loads(
        json.dumps(schema).replace(local, f"{local}components/schemas/{name}/")
    )
    return {"$ref": f"#/components/schemas/{name}"}


def _add_tool(document: dict[str, Any], tool: Tool) -> None:
    body = copy.deepcopy(document["components"]["schemas"]["ToolRequest"])
    body["properties"]["input"] = add_schema(document, f"Input.{tool.name}", tool.schema)
    body["required"] = ["input"] if tool.schema.get("required") else []
    document["paths"][f"/v1/tools/{tool.name}"] = {
        "post": {
            "operationId": f"call_{tool.name}",
            "description": tool.description,
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
            "responses": document["paths"]["/v1/tools/{name}"]["post"]["responses"],
        }
    }
