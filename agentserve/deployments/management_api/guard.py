"""Who may use a management route."""

from typing import Any

from rest_framework.request import Request
from rest_framework.views import APIView

from agentserve.access.authentication import admit
from agentserve.access.callers import Caller
from agentserve.web.errors import Refusal


class ManagementView(APIView):
    """Checks the right before anything else, so that others learn no slugs."""

    caller: Caller

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.caller = admit(request._request)
        if not self.caller.can("deploy"):
            raise Refusal(
                "forbidden",
                f"This needs the right to deploy, which {self.caller.principal} lacks. "
                "`agentserve manage create_token NAME --scope deploy` on the server makes a token.",
            )
        if "slug" in kwargs:
            self.require_reach(kwargs["slug"])
        super().initial(request, *args, **kwargs)

    def require_reach(self, slug: str) -> None:
        """No slug stands for what all agents share."""
        if not self.caller.reaches(slug):
            raise Refusal("forbidden", f"The token is for the agent {self.caller.only_agent} only.")
