"""What the endpoint's tools take and give. A model reads the descriptions."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from agentserve.sdk.events import Citation, FileRef, Wire
from agentserve.web.json import Body
from sessions.api.schemas import MessageBody, NewSession

# Many clients give a call up after a minute.
DEFAULT_WAIT_SECONDS = 45
MAX_WAIT_SECONDS = 600

Wait = Annotated[
    float,
    Field(ge=0, le=MAX_WAIT_SECONDS, description="How long to wait for the agent. It works on."),
]
Key = Annotated[
    str | None,
    Field(
        min_length=1,
        max_length=500,
        description="Any unique text. A repeat of this call with the same key starts nothing new.",
    ),
]


class Send(NewSession):
    idempotency_key: Key = None
    wait_seconds: Wait = DEFAULT_WAIT_SECONDS


class Continue(MessageBody):
    continuation_token: str = Field(description="From an earlier result.")
    when_busy: Literal["queue", "interrupt"] | None = Field(
        None, description="Left out, the message answers a pending question or else queues."
    )
    workspace_files: dict[str, str] = {}
    idempotency_key: Key = None
    wait_seconds: Wait = DEFAULT_WAIT_SECONDS


class Stop(Body):
    session_id: str


class Check(Stop):
    turn_id: str | None = Field(None, description="Left out, the latest message's turn.")
    wait_seconds: Wait = DEFAULT_WAIT_SECONDS


Status = Literal["queued", "running", "needs_approval", "needs_answer", "completed", "failed"]


class Pending(Wire):
    kind: Literal["approval", "question"]
    call_id: str
    tool_name: str
    input: Any
    expires_at: datetime | None
    url: str | None = Field(description="Where a person answers it.")


class Failure(Wire):
    code: str
    message: str
    partial_text: str | None = Field(
        None, description="A reply that the model did not finish.", exclude_if=lambda text: not text
    )


class Report(Wire):
    status: Status
    reply: str | None = None
    output: Any = Field(None, description="The structured answer, if the agent gives one.")
    citations: list[Citation] | None = Field(
        None, description="The passages that the reply refers to as [number]."
    )
    files: list[FileRef] | None = Field(
        None, description="What the turn made. A url needs your token."
    )
    error: Failure | None = None
    pending: list[Pending] = []
    next: str = Field(description="What to do now.")
    session_id: str
    turn_id: str
    continuation_token: str | None
    playground_url: str | None
