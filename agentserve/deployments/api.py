"""The base of every agent's route, and the routes about the server itself."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.catalog import Mount, catalog
from agentserve.deployments.generation_header import addressed


class AgentView(APIView):
    """Admits the caller before anything else, so that strangers learn no slugs."""

    caller: Caller
    mount: Mount

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.caller = admit(request._request, kwargs["slug"])
        self.mount = addressed(request._request, self.caller, kwargs["slug"])
        super().initial(request, *args, **kwargs)


class AgentList(APIView):
    def get(self, request: Request) -> Response:
        caller = admit(request._request)
        mounts = [mount for mount in catalog.mounts.values() if caller.reaches(mount.slug)]
        return Response({"ok": True, "agents": [_describe(mount) for mount in mounts]})


def _describe(mount: Mount) -> dict[str, Any]:
    agent = mount.project.agent if mount.project else None
    return {
        "slug": mount.slug,
        "name": (agent and agent.name) or mount.slug,
        "description": agent and agent.description,
        "url": catalog.prefix(mount.slug),
        "ok": agent is not None,
        "deployed": mount.deployed,
        "stopped": mount.stopped,
        "problems": mount.describe_problems(),
    }
