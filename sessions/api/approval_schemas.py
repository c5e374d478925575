"""What the routes of approvals take and give."""

from datetime import datetime
from typing import Any, Literal

from pydantic import (
    Field,
)

from agentserve.sdk.events import ApprovalPolicy, Wire
from agentserve.web.json import Body, Query
from agentserve.web.routes import Ok


class Verdict(Body):
    decision: Literal["approve", "deny"]
    reason: str | None = Field(None, max_length=10_000)
    input: dict[str, Any] | None = Field(None, description="New values for editable fields.")
    revision: int = Field(0, ge=0, description="The revision of the input that was read.")
    stand_in: str | None = Field(
        None, pattern=r"^[\w.@-]{1,100}$", description="In an eval, the approver whom it plays."
    )


class ApprovalFilter(Query):
    tool: str | None = None
    group: str | None = None
    older_than: int = Field(0, ge=0, le=10**9, description="In seconds.")


class PendingApproval(Wire):
    session_id: str
    root_session_id: str
    subagent: str | None
    call_id: str
    tool_name: str
    input: Any
    expires_at: datetime | None
    created_at: datetime
    requester: str
    policy: ApprovalPolicy
    summary: str | None
    description: str
    input_schema: dict[str, Any]
    revision: int
    approvers: list[str]
    has_approved: bool
    may_decide: bool
    problem: str | None


class ApprovalMessage(Wire):
    role: Literal["user", "agent"]
    sender: str | None
    text: str
    at: datetime
    after_request: bool


class ApprovalDetail(PendingApproval, Ok):
    requester_name: str
    requested_input: Any
    messages: list[ApprovalMessage]
    decision: str | None
    decided_by: str | None
    reason: str | None


class PendingApprovals(Ok):
    approvals: list[PendingApproval]


class Decided(Ok):
    call_id: str
    decision: str
    approvals_needed: int | None = Field(
        None, exclude_if=lambda more: not more, description="How many more people must approve."
    )
