"""What the routes take and give. These also make the OpenAPI document."""

import json
from datetime import UTC, datetime
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from agentserve.access.end_users.tokens import MAX_NAME_CHARS
from agentserve.sdk.cloud import Cloud, Ref, Repo, Url
from agentserve.sdk.events import ActionStatus, Usage, Wire
from agentserve.sdk.principals import end_user
from agentserve.text.sanitize import clean
from agentserve.web.json import Body, Query, unfit
from agentserve.web.routes import Ok
from sessions.api.attachments import Attachments


def _not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("It must not be empty")
    return text


def _instant(value: object) -> object:
    try:
        instant = datetime.fromisoformat(value)  # type: ignore[arg-type]
        return instant.astimezone(UTC) if instant.tzinfo else instant
    except (TypeError, ValueError, OverflowError):
        raise ValueError("It must be an ISO 8601 instant, like 2026-01-31T09:00:00Z") from None


def _user_id(text: str) -> str:
    end_user(text)
    return text


Words = Annotated[str, Field(min_length=1), AfterValidator(_not_blank)]
Index = Annotated[int, Field(ge=0, lt=2**31 - 2)]
Instant = Annotated[AwareDatetime, BeforeValidator(_instant)]


class RepoRequest(Body):
    url: Url = Field(description="One of the agent's `cloud.repos`.")
    ref: Ref | None = Field(None, description="A branch, tag or commit; by default the agent's.")


class CloudRequest(Body):
    """The repositories to check out, out of those that the agent lists."""

    repos: list[RepoRequest] = Field([], max_length=100)

    def as_cloud(self) -> Cloud:
        """Unchecked, since the agent's own entry stands in for each of these."""
        repos = [Repo.model_construct(url=each.url, ref=each.ref) for each in self.repos]
        return Cloud.model_construct(repos=repos)


# Left out of a dump when absent, so that an idempotency key's content is what it was.
ChannelState = Annotated[
    dict[str, Any],
    Field(description="For an eval: what a channel would give as `state`.", exclude_if=not_),
]


# A token travels in a header, which proxies limit to 8 KB.
_MAX_CLAIMS_BYTES = 3000


class UserDetails(Body):
    name: str | None = Field(None, max_length=MAX_NAME_CHARS)
    claims: dict[str, JsonValue] = {}

    @field_validator("claims")
    @classmethod
    def _check_claims(cls, claims: dict[str, Any]) -> dict[str, Any]:
        if len(json.dumps(claims, allow_nan=False)) > _MAX_CLAIMS_BYTES:
            raise ValueError(f"must be at most {_MAX_CLAIMS_BYTES:,} bytes of JSON")
        return dict(clean(claims))


class SendAs(UserDetails):
    """The end user whose turn this is. The session stays the caller's, who sees all of it."""

    id: Annotated[str, AfterValidator(_user_id)]


def _require_content(body: "MessageBody | Answer", field: str) -> None:
    if not (body.attachments or getattr(body, field).strip()):
        why = "It must not be empty" if field in body.model_fields_set else "Field required"
        raise unfit([{"field": field, "message": why}])


class MessageBody(Body):
    message: str = Field("", description="It may be left out if there are attachments.")
    attachments: Attachments = []

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        _require_content(self, "message")
        return self


OutputSchema = Annotated[
    dict[str, Any] | None,
    Field(
        description="A JSON Schema that this turn's answer must fit.",
        exclude_if=lambda schema: schema is None,
    ),
]


Stream = Annotated[
    bool,
    Field(
        description="Answer with NDJSON: the usual answer, then each event until the session is "
        "idle. `Accept: text/event-stream` gives SSE.",
        # It is no part of the message, so a repeat with the same idempotency key may differ in it.
        exclude_if=lambda _: True,
    ),
]


class NewSession(MessageBody):
    stream: Stream = False
    output_schema: OutputSchema = None
    title: str | None = Field(None, max_length=200)
    dry_run: bool = False
    as_of: Instant | None = None
    workspace_files: dict[str, str] = {}
    channel_state: ChannelState = {}
    # Left out of a dump when absent, so that an idempotency key's content is what it was.
    cloud: CloudRequest | None = Field(None, exclude_if=lambda cloud: cloud is None)
    send_as: SendAs | None = Field(None, exclude_if=not_)


class FollowUp(MessageBody):
    continuation_token: str
    stream: Stream = False
    output_schema: OutputSchema = None
    when_busy: Literal["interrupt", "queue"] | None = None
    workspace_files: dict[str, str] = {}
    channel_state: ChannelState = {}
    send_as: SendAs | None = Field(None, exclude_if=not_)


class Fork(Body):
    at_index: Index
    message: Words | None = None
    attachments: Attachments = []


class Stop(Body):
    cancel_approvals: bool = Field(
        False, description="Also cancel the requests that earlier turns have left pending."
    )


class Answer(Body):
    answer: str = Field("", description="It may be left out if there are attachments.")
    attachments: Attachments = []

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        _require_content(self, "answer")
        return self


class ToolRequest(Body):
    input: dict[str, Any] = {}
    session_id: str | None = None
    continuation_token: str | None = None


class SessionFilter(Query):
    cursor: str = Field("", pattern="^(ses_[0-9a-f]+)?$", description="The last page's `next`.")
    limit: int = Field(50, ge=1, le=200)
    status: Literal["queued", "running", "waiting", "completed", "failed"] | None = None
    waiting_for: Literal["message", "approval", "question"] | None = None
    channel: str | None = None
    parent_session_id: str | None = Field(None, description="List this session's subagents.")
    q: str = Field("", max_length=200, description="Words in the conversation, or its id.")


class EventsQuery(Query):
    format: Literal["ndjson", "json"] = "ndjson"
    start_index: Index = 0


class StreamQuery(Query):
    start_index: Index = 0
    until: Literal["idle"] | None = None


class Accepted(Ok):
    session_id: str
    continuation_token: str
    turn_id: str | None
    start_index: int
    playground_url: str
    trace_url: str


class SessionSummary(Wire):
    session_id: str
    agent: str
    title: str
    channel: str
    owner: str
    status: str
    waiting_for: str | None
    queued: int
    continuation_token: str | None
    next_index: int
    dry_run: bool
    as_of: datetime | None
    task: bool
    parent_session_id: str | None
    subagent: str | None
    created_at: datetime
    updated_at: datetime
    playground_url: str
    trace_url: str


class SessionDetail(SessionSummary, Ok):
    pass


class SessionPage(Ok):
    sessions: list[SessionSummary]
    next: str | None
    indexing: bool = Field(
        False,
        exclude_if=lambda indexing: not indexing,
        description="`q` has not searched every session yet. Ask again soon.",
    )


class Stopped(Ok):
    stopped: bool


class TurnCost(Wire):
    turn_id: str
    usage: Usage
    cost_usd: float | None


class Cost(Ok):
    session_id: str
    usage: Usage
    cost_usd: float | None
    turns: list[TurnCost]


class ToolFile(Wire):
    """With a session it has an `id` and a `url`. With none, nothing is stored and it has `data`."""

    name: str
    media_type: str
    size: int
    id: str | None = Field(None, exclude_if=not_)
    url: str | None = Field(None, exclude_if=not_)
    data: str | None = Field(None, exclude_if=lambda data: data is None)


class ToolAnswer(Ok):
    tool_name: str
    call_id: str
    status: ActionStatus
    is_error: bool
    result: Any
    stubbed: bool
    scratch_workspace: bool
    duration_ms: int
    files: list[ToolFile] = Field([], exclude_if=not_)
