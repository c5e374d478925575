"""What a client's calls give."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from agentserve.sdk.events import (
    ApprovalPolicy,
    ApprovalRequested,
    Event,
    FileRef,
    QuestionRequested,
    TurnCompleted,
    TurnFailed,
    Wire,
)
from agentserve.transcript.entries import Reply
from agentserve.transcript.fold import Transcript

Output = type[BaseModel] | dict[str, Any]


@dataclass(frozen=True)
class Result:
    """How a turn ended, or that it is `waiting` for what is `pending`."""

    status: Literal["completed", "failed", "waiting"]
    text: str
    output: Any
    session_id: str
    turn_id: str | None
    error: TurnFailed | None
    pending: list[ApprovalRequested | QuestionRequested]
    files: list[FileRef]
    events: list[Event]

    @classmethod
    def of(cls, log: Sequence[Event], turn_id: str | None, output: Output | None) -> Self:
        own = [event for event in log if event.turn_id == turn_id]
        transcript = Transcript(own)
        done = next((e.data for e in own if isinstance(e.data, TurnCompleted)), None)
        failed = next((e.data for e in own if isinstance(e.data, TurnFailed)), None)
        said = [each.text for each in transcript.entries if isinstance(each, Reply)]
        value = done.output if done else None
        if done and isinstance(output, type):
            value = output.model_validate(value)
        return cls(
            status="completed" if done else "failed" if failed else "waiting",
            text=done.result if done else "" if failed or not said else said[-1],
            output=value,
            session_id=log[0].session_id,
            turn_id=turn_id,
            error=failed,
            pending=Transcript(log).pending,
            files=transcript.made_files,
            events=own,
        )


class PendingApproval(Wire):
    """A call that waits for a decision. What an end user is not shown is left at its default."""

    session_id: str
    root_session_id: str
    call_id: str
    tool_name: str
    expires_at: datetime | None
    input: Any = None
    summary: str | None = None
    requester: str | None = None
    policy: ApprovalPolicy = Field(default_factory=ApprovalPolicy)
    revision: int = 0
    approvers: list[str] = []


class Decided(Wire):
    """`approvals_needed` is how many more people must approve."""

    ok: bool
    call_id: str
    decision: str
    approvals_needed: int = 0
