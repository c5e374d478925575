"""The events of tool calls and subagents."""

from collections.abc import Sequence
from operator import not_
from typing import Literal

from pydantic import Field

from agentserve.sdk.events.values import (
    Action,
    ActionStatus,
    EventData,
    FileRef,
    Usage,
)
from agentserve.text.sanitize import Json, Text


class ActionsRequested(EventData):
    """The model calls tools. Each action has `callId`, `toolName` and `input`."""

    type = "actions.requested"
    actions: list[Action]


class ActionStarted(EventData):
    """A tool begins to run. A refused or stubbed call never starts."""

    type = "action.started"
    call_id: str
    tool_name: Text


class ActionProgress(EventData):
    """A tool reports its progress."""

    type = "action.progress"
    call_id: str
    tool_name: Text
    text: Text


class ActionResult(EventData):
    """A call has ended."""

    type = "action.result"
    call_id: str
    tool_name: Text
    status: ActionStatus
    is_error: bool
    output: Json
    stubbed: bool = False
    duration_ms: int = 0
    files: list[FileRef] = Field(default=[], exclude_if=not_)  # The model is shown these too.

    def file_refs(self) -> Sequence[FileRef]:
        return self.files


class FileCreated(EventData, FileRef):
    """A tool made a file for the person."""

    type = "file.created"
    call_id: str

    def file_refs(self) -> Sequence[FileRef]:
        return [self]


class SubagentStarted(EventData):
    """A job went to a subagent, or with `peer` to another agent."""

    type = "subagent.started"
    call_id: str
    child_session_id: str
    name: str
    peer: bool = False  # Then `name` is the slug of the agent that has the child session.


class SubagentCompleted(EventData):
    """That job has ended. `usage` and `cost_usd` include its own subagents."""

    type = "subagent.completed"
    call_id: str
    child_session_id: str
    name: str
    status: Literal["completed", "failed", "interrupted"]
    usage: Usage
    cost_usd: float | None
