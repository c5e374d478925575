"""The route by which a caller rates a turn."""

from typing import Literal

from django.http import HttpResponse
from pydantic import Field
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller
from agentserve.deployments.api import AgentView
from agentserve.web.json import Body, read_body
from agentserve.web.routes import Ok, reply, route
from sessions.actions.rate import rate
from sessions.ownership import find_session

MAX_COMMENT_CHARS = 2000


class TurnFeedback(Body):
    turn_id: str = Field(min_length=1, max_length=40)
    rating: Literal["up", "down"]
    comment: str | None = Field(None, max_length=MAX_COMMENT_CHARS)


class FeedbackView(AgentView):
    @any_caller
    @open_to_end_users
    @route("rateTurn", Ok, TurnFeedback)
    def post(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """Rate a turn that has ended. This replaces the caller's earlier rating and comment."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        body = read_body(TurnFeedback, request.body)
        rate(self.caller, session, body.turn_id, body.rating, (body.comment or "").strip())
        return reply(Ok())
