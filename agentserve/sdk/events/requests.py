"""The events of approvals and questions."""

from collections.abc import Sequence
from datetime import datetime
from operator import not_
from typing import Literal

from pydantic import Field

from agentserve.sdk.events.values import (
    Action,
    Decision,
    EventData,
    FileRef,
    Wire,
)
from agentserve.text.sanitize import Json, Text


class ApprovalPolicy(Wire):
    """A tool's policy as it was when approval was asked for. A later deploy does not change it."""

    groups: list[str] = []
    editable: list[str] = []
    count: int = 1
    by: Literal["staff", "user"] = "staff"
    wait: bool = True
    input_key: str = Field("", exclude_if=lambda key: not key)  # See `Tool.input_key`.
    stubbed: bool = Field(False, exclude_if=lambda stubbed: not stubbed)  # In a dry eval.


class ApprovalRequested(EventData):
    """A call waits for approval.

    `summary` is the policy's sentence, and `description` is the tool's.
    """

    type = "approval.requested"
    call_id: str
    tool_name: str
    input: Json
    expires_at: datetime
    child_session_id: str | None = None  # The subagent's session, where the call is its.
    subagent: str | None = None
    requester: Text | None = None
    policy: ApprovalPolicy = Field(default_factory=ApprovalPolicy)
    summary: Text | None = None
    description: Text = ""
    input_schema: Json = {}


class ApprovalUpdated(EventData):
    """One person has approved, and more must. `input` is set if they changed it."""

    type = "approval.updated"
    call_id: str
    tool_name: str
    by: Text
    reason: Text | None
    approvers: list[Text] = []
    revision: int = 0
    input: Json = None
    summary: Text | None = None
    child_session_id: str | None = None


class ApprovalResolved(EventData):
    """The request is settled. `input` is set if an approver changed it."""

    type = "approval.resolved"
    call_id: str
    tool_name: str
    decision: Decision
    by: Text | None
    reason: Text | None
    child_session_id: str | None = None
    input: Json = Field(None, exclude_if=lambda input: input is None)
    # Those who approved before `by`, where the policy needs several people.
    earlier_approvers: list[Text] = Field([], exclude_if=lambda names: not names)


class QuestionRequested(EventData):
    """The agent asks a question.

    With `client_call`, the sender's app must run that call and answer with its result.
    """

    type = "question.requested"
    call_id: str
    question: Text
    options: list[Text]
    child_session_id: str | None = None
    subagent: str | None = None
    client_call: Action | None = Field(default=None, exclude_if=not_)


class QuestionAnswered(EventData):
    """The question has its answer."""

    type = "question.answered"
    call_id: str
    answer: Text
    by: Text
    child_session_id: str | None = None
    attachments: list[FileRef] = Field(default=[], exclude_if=not_)

    def file_refs(self) -> Sequence[FileRef]:
        return self.attachments


class QuestionCancelled(EventData):
    """A subagent ended with its question open."""

    type = "question.cancelled"
    call_id: str
    child_session_id: str | None = None
