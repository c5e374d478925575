"""Routes by which a person answers a parked turn."""

import json

from django.db.models import QuerySet
from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller, needs
from agentserve.deployments.api import AgentView
from agentserve.web.json import read_body
from agentserve.web.routes import Ok, reply, route
from sessions.actions.answer import answer
from sessions.actions.decide import decide
from sessions.api import schemas
from sessions.lifecycle import subagents
from sessions.message import Message, MessageOptions
from sessions.models import Approval, Session
from sessions.ownership import find_session, get_session, pending_approvals

_MOST_LISTED = 1000


class AgentApprovalsView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listAgentApprovals", schemas.PendingApprovals)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the agent's 1,000 oldest pending approvals that the caller may see."""
        return _listed(slug, pending_approvals(slug, self.caller)[:_MOST_LISTED])


class ApprovalsView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listApprovals", schemas.PendingApprovals)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """List the pending approvals of the session and its subagents."""
        session = find_session(slug, sessionId, self.caller, "view_any", "approve")
        within = [session.id, *subagents.descendants(session.id)]
        pending = Approval.objects.filter(session__in=within, kind="approval", decision="")
        return _listed(slug, pending.order_by("id"))


class DecisionView(AgentView):
    @needs("approve")
    @route("decideApproval", schemas.Decided, schemas.Verdict)
    def post(self, request: Request, slug: str, sessionId: str, callId: str) -> HttpResponse:
        """Approve or deny a call. The first decision counts, and later ones get 409."""
        session = get_session(slug, sessionId)
        body = read_body(schemas.Verdict, request.body)
        decide(self.caller, session, callId, body.decision, body.reason)
        return reply(schemas.Decided(call_id=callId, decision=body.decision))


class AnswerView(AgentView):
    @any_caller
    @open_to_end_users
    @route("answerQuestion", Ok, schemas.Answer)
    def post(self, request: Request, slug: str, sessionId: str, callId: str) -> HttpResponse:
        """Answer the `ask` tool."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        text = read_body(schemas.Answer, request.body).answer
        options = MessageOptions(answers_for_anyone=self.caller.can("continue_any"))
        message = Message.from_caller(self.caller, text, options)
        answer(self.caller, session, callId, message)
        return reply(Ok())


def _top_within(slug: str, session: Session) -> str:
    """A peer's session has another agent's above it, which this agent's routes do not reach."""
    line = subagents.lineage(session.id) if session.parent_id else []
    return next((each.id for each in reversed(line) if each.agent == slug), session.id)


def _listed(slug: str, approvals: QuerySet[Approval]) -> HttpResponse:
    pending = [
        schemas.PendingApproval(
            session_id=approval.session_id,
            root_session_id=_top_within(slug, approval.session),
            subagent=approval.session.subagent or None,
            call_id=approval.call_id,
            tool_name=approval.tool_name,
            input=json.loads(approval.input),
            expires_at=approval.expires_at,
        )
        for approval in approvals.select_related("session")
    ]
    return reply(schemas.PendingApprovals(approvals=pending))
