"""Routes by which a person answers a parked turn."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from rest_framework.request import Request

from agentserve.access.callers import Caller
from agentserve.access.end_users.routes import open_to_end_users
from agentserve.access.permissions import any_caller
from agentserve.deployments.api import AgentView
from agentserve.sdk.events import ApprovalPolicy
from agentserve.web.errors import Refusal
from agentserve.web.json import read_body, read_query
from agentserve.web.routes import Ok, reply, route
from sessions.actions.answer import answer
from sessions.actions.decide import decide
from sessions.api.approval_schemas import (
    ApprovalDetail,
    ApprovalFilter,
    ApprovalMessage,
    Decided,
    PendingApproval,
    PendingApprovals,
    Verdict,
)
from sessions.api.attachments import read_message
from sessions.api.schemas import Answer
from sessions.approvals import rules
from sessions.approvals.card import Card, cards_of
from sessions.approvals.eval_decisions import stand_in
from sessions.lifecycle import approvals, subagents
from sessions.message import Message, MessageOptions
from sessions.models import Approval, Session
from sessions.ownership import find_session, get_session, require_use

_MOST_LISTED = 1000


class AgentApprovalsView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listAgentApprovals", PendingApprovals, query=ApprovalFilter)
    def get(self, request: Request, slug: str) -> HttpResponse:
        """List the agent's 1,000 oldest pending approvals that the caller may see."""
        wanted = read_query(ApprovalFilter, request.GET)
        pending = rules.visible_to(self.caller).filter(session__agent=slug, decision="")
        if wanted.tool is not None:
            pending = pending.filter(tool_name=wanted.tool)
        if wanted.group is not None:
            if self.caller.is_end_user:
                raise Refusal("forbidden", "group: An end user cannot set this.")
            pending = pending.filter(rules.for_groups([wanted.group]))
        if wanted.older_than:
            before = datetime.now(UTC) - timedelta(seconds=wanted.older_than)
            pending = pending.filter(created_at__lte=before)
        return _listed(slug, self.caller, pending)


class ApprovalsView(AgentView):
    @any_caller
    @open_to_end_users
    @route("listApprovals", PendingApprovals)
    def get(self, request: Request, slug: str, sessionId: str) -> HttpResponse:
        """List the pending approvals of the session and its subagents."""
        session = find_session(slug, sessionId, self.caller, "view_any", "approve")
        pending = Approval.objects.filter(
            session__in=_within(session), kind="approval", decision=""
        )
        if not self.caller.is_end_user:
            pending = pending.filter(rules.open_to_groups_of(self.caller))
        return _listed(slug, self.caller, pending)


class DecisionView(AgentView):
    @any_caller
    @route("getApproval", ApprovalDetail)
    def get(self, request: Request, slug: str, sessionId: str, callId: str) -> HttpResponse:
        """Read one request, pending or settled, with the last messages before and since."""
        within = _within(get_session(slug, sessionId))
        approval = rules.visible_to(self.caller).filter(session__in=within, call_id=callId).first()
        if approval is None:
            raise Refusal("not_found", f"This session has no approval for the call {callId!r}.")
        card = Card(approval)
        detail = ApprovalDetail(
            **_described(slug, self.caller, card),
            requester_name=card.requester_name,
            requested_input=json.loads(approval.requested_input or approval.input),
            messages=[ApprovalMessage.model_validate(vars(each)) for each in card.messages],
            decision=approval.decision or None,
            decided_by=approval.decided_by or None,
            reason=approval.reason or None,
        )
        return reply(detail)

    @any_caller
    @open_to_end_users
    @route("decideApproval", Decided, Verdict)
    def post(self, request: Request, slug: str, sessionId: str, callId: str) -> HttpResponse:
        """Approve or deny a call. Once it is settled, later decisions get 409."""
        caller = self.caller
        # The request's own policy says who may decide, and an end user must also own its session.
        session = get_session(slug, sessionId)
        if caller.is_end_user:
            require_use(caller, session)
        body = read_body(Verdict, request.body)
        if body.stand_in:
            caller.require("approve")
            approval = approvals.find(session.id, callId, Approval.Kind.APPROVAL)
            caller, session = stand_in(caller, approval, body.stand_in), approval.session
        now = decide(
            caller,
            session,
            callId,
            body.decision,
            body.reason,
            input=body.input,
            revision=body.revision,
        )
        needed = None if now.decision else now.count - len(now.approvers)
        return reply(Decided(call_id=callId, decision=body.decision, approvals_needed=needed))


class AnswerView(AgentView):
    @any_caller
    @open_to_end_users
    @route("answerQuestion", Ok, Answer)
    def post(self, request: Request, slug: str, sessionId: str, callId: str) -> HttpResponse:
        """Answer the `ask` tool."""
        session = find_session(slug, sessionId, self.caller, "continue_any")
        body = read_message(Answer, request)
        options = MessageOptions(answers_for_anyone=self.caller.can("continue_any"))
        message = Message.from_caller(self.caller, body.answer, options).with_files(
            body.attachments
        )
        answer(self.caller, session, callId, message)
        return reply(Ok())


def _within(session: Session) -> list[str]:
    return [session.id, *subagents.descendants(session.id)]


def _top_within(slug: str, session: Session) -> str:
    """A peer's session has another agent's above it, which this agent's routes do not reach."""
    line = subagents.lineage(session.id) if session.parent_id else []
    return next((each.id for each in reversed(line) if each.agent == slug), session.id)


def _listed(slug: str, caller: Caller, approvals: QuerySet[Approval]) -> HttpResponse:
    oldest = approvals.select_related("session").order_by("id")[:_MOST_LISTED]
    cards = cards_of(list(oldest))
    pending = [PendingApproval(**_described(slug, caller, card)) for card in cards]
    return reply(PendingApprovals(approvals=pending))


def _described(slug: str, caller: Caller, card: Card) -> dict[str, Any]:
    approval = card.approval
    policy = {name: getattr(approval, name) for name in ApprovalPolicy.model_fields}
    return {
        "session_id": approval.session_id,
        "root_session_id": _top_within(slug, approval.session),
        "subagent": approval.session.subagent or None,
        "call_id": approval.call_id,
        "tool_name": approval.tool_name,
        "input": json.loads(approval.input),
        "expires_at": approval.expires_at,
        "created_at": approval.created_at,
        "requester": approval.requester,
        "policy": ApprovalPolicy(**policy),
        "summary": approval.summary or None,
        "description": approval.description,
        "input_schema": approval.schema,
        "revision": approval.revision,
        "approvers": [each["by"] for each in approval.approvers],
        "problem": card.problem or None,
        "has_approved": rules.has_approved(caller, approval),
        "may_decide": rules.refusal_for(caller, approval) is None,
    }
