"""The base classes of the API's views, and the routes about the server itself."""

from functools import partial
from typing import Any

from django.http import HttpResponse
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from agentserve.access.callers import Caller
from agentserve.access.end_users.request_limits import delay_refusal
from agentserve.access.end_users.visibility import refusal_for, shown_answer
from agentserve.access.permissions import HasRight, MayDeploy, any_caller, caller_of
from agentserve.catalog import Mount, catalog
from agentserve.deployments.generation_header import addressed
from agentserve.web.pool import Steps
from agentserve.web.pooled_handler import InSteps, Later
from agentserve.web.routes import Reply


class CallerView(APIView):
    @property
    def caller(self) -> Caller:
        return caller_of(self.request)

    def in_steps(self, steps: Steps[HttpResponse]) -> HttpResponse:
        """Finish a handler's work after it has returned, with the same treatment of its outcome."""

        def dispatch() -> Steps[HttpResponse]:
            try:
                response = yield from steps
            except Exception as error:
                response = self.handle_exception(error)
            answer: HttpResponse = self.finalize_response(self.request, response)
            return answer

        return InSteps(dispatch())

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(response, Reply) and self.caller.is_end_user:
            response.content = shown_answer(self.caller.only_agent, response.answer)
        answer = super().finalize_response(request, response, *args, **kwargs)
        caller = vars(request).get("_auth")
        if answer.status_code == 429 and caller and caller.is_end_user:
            return Later(partial(_delayed, caller, answer))
        return answer

    def handle_exception(self, exc: Exception) -> Response:
        # `self.caller` would try again to admit one who has just been refused.
        caller = vars(self.request).get("_auth")
        is_end_user = caller and caller.is_end_user
        return super().handle_exception(refusal_for(caller, exc) if is_end_user else exc)


async def _delayed(caller: Caller, refused: HttpResponse) -> HttpResponse:
    await delay_refusal(caller, refused.status_code)
    return refused


class ManagementView(CallerView):
    permission_classes = [MayDeploy]


class ReachesAgent(BasePermission):
    """Gives the view its agent. It checks the caller first, so that strangers learn no slugs."""

    def has_permission(self, request: Request, view: Any) -> bool:
        caller, slug = caller_of(request), view.kwargs["slug"]
        caller.require_reach(slug)
        view.mount = addressed(request._request, caller, slug)
        return True


class AgentView(CallerView):
    permission_classes = [ReachesAgent, HasRight]
    mount: Mount


class AgentList(CallerView):
    @any_caller
    def get(self, request: Request) -> Response:
        mounts = [mount for mount in catalog.listed() if self.caller.reaches(mount.slug)]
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
