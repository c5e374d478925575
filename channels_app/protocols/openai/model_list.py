"""`GET /v1/models`: the agents that the caller may chat with."""

from typing import Any

from django.http import HttpResponse, JsonResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import needs
from agentserve.catalog import Mount, catalog
from agentserve.deployments.api import CallerView
from agentserve.web.errors import Refusal
from channels_app.protocols.openai.errors import reworded


class ModelsView(CallerView):
    def handle_exception(self, exc: Exception) -> Any:
        return reworded(super().handle_exception(exc))

    @needs("chat")
    @open_to_end_users
    def get(self, request: Request, slug: str = "", model: str = "") -> HttpResponse:
        if slug:
            self.caller.require_reach(slug)
        mounts = [catalog.get(slug)] if slug else catalog.mounts.values()
        usable = (m for m in mounts if m.project and not m.stopped and self.caller.reaches(m.slug))
        listed = {mount.slug: _as_model(mount) for mount in usable}
        if not model:
            return JsonResponse({"object": "list", "data": list(listed.values())})
        if model not in listed:
            raise Refusal("not_found", f"There is no agent {model!r}. GET /v1/models lists them.")
        return JsonResponse(listed[model])


def _as_model(mount: Mount) -> dict[str, Any]:
    """Open WebUI shows `name`."""
    name = mount.loaded().agent.name or mount.slug
    return {
        "id": mount.slug,
        "object": "model",
        "created": 0,
        "owned_by": "agentserve",
        "name": name,
    }
