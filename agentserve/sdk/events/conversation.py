"""The events of sessions, turns and messages."""

from collections.abc import Sequence
from datetime import datetime
from operator import not_
from typing import Literal

from pydantic import Field

from agentserve.sdk.events.values import (
    Action,
    Citation,
    ClientTool,
    EventData,
    FileRef,
    FinishReason,
    Usage,
    Wire,
)
from agentserve.text.sanitize import Json, Text


class RepoChoice(Wire):
    url: str
    ref: str | None


class CloudChoice(Wire):
    """The repositories that a session of a cloud agent works in."""

    repos: list[RepoChoice]


class SessionStarted(EventData):
    type = "session.started"
    agent: str
    generation: str
    channel: str
    dry_run: bool
    as_of: datetime | None
    abs: dict[str, str] = {}
    parent_session_id: str | None = None
    subagent: str | None = None
    cloud: CloudChoice | None = Field(None, exclude_if=lambda cloud: cloud is None)


class SessionForked(EventData):
    """Everything before this event was copied from another session."""

    type = "session.forked"
    from_session_id: str
    at_index: int


class SessionWaiting(EventData):
    type = "session.waiting"
    reason: Literal["message", "approval", "question"]


class SessionCompleted(EventData):
    """The end of a task session, which has one turn and takes no follow-up."""

    type = "session.completed"


class SessionFailed(EventData):
    type = "session.failed"
    code: str
    message: Text


class MessageReceived(EventData):
    """`typed` marks an end user's own words, as opposed to what code sent in their name."""

    type = "message.received"
    text: Text
    sender: Text | None = None
    typed: bool = Field(default=False, exclude_if=lambda typed: not typed)
    # The server wrote this message, because this call with `wait=False` has been decided.
    after_approval: Action | None = Field(None, exclude_if=lambda call: call is None)
    attachments: list[FileRef] = Field(default=[], exclude_if=not_)
    # A client's own history and system prompt, as the model reads them before `text`.
    context: Text = Field(default="", exclude_if=not_)
    output_schema: Json = Field(default=None, exclude_if=lambda schema: schema is None)
    without_tools: bool = Field(default=False, exclude_if=not_)
    client_tools: list[ClientTool] = Field(default=[], exclude_if=not_)

    def file_refs(self) -> Sequence[FileRef]:
        return self.attachments


class TurnQueued(EventData):
    type = "turn.queued"
    position: int


class TurnStarted(EventData):
    type = "turn.started"
    model: str
    generation: str


class TurnResumed(EventData):
    type = "turn.resumed"
    reason: Literal["approval", "question", "subagent", "crash", "shutdown"]


class TurnProgress(EventData):
    """What a turn is waiting for: a retry, a fallback model, a download."""

    type = "turn.progress"
    text: Text


class MessageAppended(EventData):
    type = "message.appended"
    message_id: str
    delta: Text


class ReasoningAppended(EventData):
    type = "reasoning.appended"
    message_id: str
    delta: Text


class MessageDiscarded(EventData):
    type = "message.discarded"
    message_id: str


class MessageCompleted(EventData):
    type = "message.completed"
    message_id: str
    text: Text
    finish_reason: FinishReason
    usage: Usage
    model: str
    cost_usd: float | None
    duration_ms: int


class FileRead(EventData):
    """A file is ready for the model. `call_id` names the call that gave it, if one did."""

    type = "file.read"
    file_id: str
    name: Text
    sent_as: Literal["image", "pdf", "text", "name"]
    call_id: str | None = None


class FileUnreadable(EventData):
    """The model cannot read a file, and is told so. `message` says why, in words for a person."""

    type = "file.unreadable"
    file_id: str
    name: Text
    code: str
    message: Text
    call_id: str | None = None


class CompactionCompleted(EventData):
    """From here on the model is sent `summary` in place of the events up to `through_index`.

    `model` wrote the summary, or is None if no model did. `shortened` counts the later messages
    that were too large to keep whole. The two sizes are estimates of the whole prompt.
    """

    type = "compaction.completed"
    summary: Text
    through_index: int | None
    reason: Literal["window", "overflow"]
    shortened: int
    tokens_before: int
    tokens_after: int
    model: str | None
    usage: Usage
    cost_usd: float | None
    duration_ms: int


class TurnCompleted(EventData):
    type = "turn.completed"
    result: Text
    output: Json
    usage: Usage
    cost_usd: float | None
    citations: list[Citation] = Field(default=[], exclude_if=not_)


class TurnFailed(EventData):
    """`partial_text` is what the model wrote of a reply that it did not finish."""

    type = "turn.failed"
    code: str
    message: Text
    partial_text: Text = Field(default="", exclude_if=lambda text: not text)
