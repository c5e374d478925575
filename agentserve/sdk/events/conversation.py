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
    """The first event. `abs` has the session's variant of each experiment."""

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
    """The events before this one are copies from another session."""

    type = "session.forked"
    from_session_id: str
    at_index: int


class SessionWaiting(EventData):
    """Nothing runs until a person acts."""

    type = "session.waiting"
    reason: Literal["message", "approval", "question"]


class SessionCompleted(EventData):
    """A task session has completed its one turn."""

    type = "session.completed"


class SessionFailed(EventData):
    """A task session's one turn has failed."""

    type = "session.failed"
    code: str
    message: Text


class MessageReceived(EventData):
    """A message has arrived, and may still be queued.

    `typed` marks an end user's own words, and `context` is a chat client's own history. With
    `after_approval`, the server wrote it because that call was decided.
    """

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
    """`max_running_turns` holds the turn back."""

    type = "turn.queued"
    position: int


class TurnStarted(EventData):
    """The turn begins to run."""

    type = "turn.started"
    model: str
    generation: str


class TurnResumed(EventData):
    """The turn goes on after a break."""

    type = "turn.resumed"
    reason: Literal["approval", "question", "subagent", "crash", "shutdown"]


class TurnProgress(EventData):
    """The turn waits for something, such as a retry or a download."""

    type = "turn.progress"
    text: Text


class MessageAppended(EventData):
    """The next piece of a reply."""

    type = "message.appended"
    message_id: str
    delta: Text


class ReasoningAppended(EventData):
    """The next piece of the model's reasoning."""

    type = "reasoning.appended"
    message_id: str
    delta: Text


class MessageDiscarded(EventData):
    """Drop this message's pieces: the reply is retried, or its turn has ended."""

    type = "message.discarded"
    message_id: str


class MessageCompleted(EventData):
    """A model call has ended."""

    type = "message.completed"
    message_id: str
    text: Text
    finish_reason: FinishReason
    usage: Usage
    model: str
    cost_usd: float | None
    duration_ms: int


class FileRead(EventData):
    """A file is ready for the model. `call_id` is set if a tool gave it."""

    type = "file.read"
    file_id: str
    name: Text
    sent_as: Literal["image", "pdf", "text", "name"]
    call_id: str | None = None


class FileUnreadable(EventData):
    """The model cannot read a file, and the turn goes on. `message` is for the person."""

    type = "file.unreadable"
    file_id: str
    name: Text
    code: str
    message: Text
    call_id: str | None = None


class CompactionCompleted(EventData):
    """From here on, the model gets `summary` in place of the events up to `through_index`.

    `shortened` counts the later messages that lost their middle. The two sizes are estimates.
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
    """The turn has ended with a reply."""

    type = "turn.completed"
    result: Text
    output: Json
    usage: Usage
    cost_usd: float | None
    citations: list[Citation] = Field(default=[], exclude_if=not_)


class TurnFailed(EventData):
    """The turn has failed. `partial_text` is an unfinished reply."""

    type = "turn.failed"
    code: str
    message: Text
    partial_text: Text = Field(default="", exclude_if=lambda text: not text)
