"""The events of a session's log. JSON names are camelCase; Python names are snake_case."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import not_
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from agentserve.text.sanitize import Json, Text

FinishReason = Literal["stop", "tool_call", "length", "refusal", "other"]
ActionStatus = Literal["completed", "failed", "denied", "interrupted", "unknown"]
Decision = Literal["approve", "deny", "expire", "cancel"]


class Wire(BaseModel):
    """A value as the protocol spells it."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
    )


class Usage(Wire):
    """Token counts. `input_tokens` is the whole prompt, its cached part included."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )


class Action(Wire):
    """A tool call. `input` is the model's own text where that was not a JSON object."""

    call_id: str
    tool_name: Text
    input: Json


class ClientTool(Wire):
    """A tool that came with a message, and that the sender's own app runs."""

    name: str
    description: Text
    parameters: Json


class FileRef(Wire):
    """A stored file. `url` is a path on the server, and takes its session's credential."""

    id: str
    name: Text
    media_type: str
    size: int
    url: str


class Citation(Wire):
    """A passage of the agent's knowledge, which the reply refers to as `[number]`."""

    number: int
    source: Text  # The document's path under `knowledge/`.
    title: Text
    page: int | None = None
    text: Text

    @property
    def place(self) -> str:
        return f"{self.source}, page {self.page}" if self.page else self.source


DATA_TYPES: dict[str, type["EventData"]] = {}


class EventData(Wire):
    """The `data` of one type of event."""

    type: ClassVar[str]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        DATA_TYPES[cls.type] = cls

    def file_refs(self) -> Sequence[FileRef]:
        """The files that this event names, which stay for as long as it does."""
        return ()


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


class ActionsRequested(EventData):
    type = "actions.requested"
    actions: list[Action]


class ActionStarted(EventData):
    type = "action.started"
    call_id: str
    tool_name: Text


class ActionProgress(EventData):
    type = "action.progress"
    call_id: str
    tool_name: Text
    text: Text


class ActionResult(EventData):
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
    """A tool made a file for whoever the agent is talking to. Its `action.result` follows."""

    type = "file.created"
    call_id: str

    def file_refs(self) -> Sequence[FileRef]:
        return [self]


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
    """`summary` is the sentence of the policy's `describe`, and `description` is the tool's."""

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
    """One person has approved, and more must. With `input` they changed it, and are the first."""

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
    """`input` is the whole input that was approved, if an approver changed it."""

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
    """With `client_call`, the sender's app is to run its own tool, and answer with the result."""

    type = "question.requested"
    call_id: str
    question: Text
    options: list[Text]
    child_session_id: str | None = None
    subagent: str | None = None
    client_call: Action | None = Field(default=None, exclude_if=not_)


class QuestionAnswered(EventData):
    type = "question.answered"
    call_id: str
    answer: Text
    by: Text
    child_session_id: str | None = None
    attachments: list[FileRef] = Field(default=[], exclude_if=not_)

    def file_refs(self) -> Sequence[FileRef]:
        return self.attachments


class QuestionCancelled(EventData):
    """A subagent's question needs no answer any more. In its own log, `action.result` says so."""

    type = "question.cancelled"
    call_id: str
    child_session_id: str | None = None


class SubagentStarted(EventData):
    type = "subagent.started"
    call_id: str
    child_session_id: str
    name: str
    peer: bool = False  # Then `name` is the slug of the agent that has the child session.


class SubagentCompleted(EventData):
    """`usage` and `cost_usd` cover the subagent's own subagents too."""

    type = "subagent.completed"
    call_id: str
    child_session_id: str
    name: str
    status: Literal["completed", "failed", "interrupted"]
    usage: Usage
    cost_usd: float | None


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


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a session's log."""

    index: int
    session_id: str
    turn_id: str | None
    at: datetime
    data: EventData

    @property
    def type(self) -> str:
        return self.data.type


class _Served(Wire):
    index: int
    type: str
    session_id: str
    turn_id: str | None
    at: datetime
    data: dict[str, Any]


# What stands in for the required fields that an end user is not sent.
_WITHHELD: dict[str, Any] = {
    **dict.fromkeys(("asOf", "costUsd", "input", "output", "reason")),
    **dict.fromkeys(("generation", "model", "answer", "by"), ""),
    **{"dryRun": False, "position": 0, "durationMs": 0, "usage": {}},
}


def parse_event(record: Any) -> Event | None:
    """Read an event as the API serves it. None if it is hidden, or of a type that is unknown."""
    if isinstance(record, dict) and record.get("type") == "hidden":
        return None
    served = _Served.model_validate(record)
    if served.type not in DATA_TYPES:
        return None
    fields = _WITHHELD | served.data
    if isinstance(actions := fields.get("actions"), list):
        fields["actions"] = [_WITHHELD | each if type(each) is dict else each for each in actions]
    data = DATA_TYPES[served.type].model_validate(fields)
    return Event(served.index, served.session_id, served.turn_id, served.at, data)
