"""What the routes of eval runs take and give. These also make the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from agentserve.sdk.events import FileRef, Wire
from agentserve.web.json import Body, Query
from agentserve.web.routes import Ok
from evals.results import RunResult
from evals.runs.comparison import Comparison
from evals.runs.offline_runs import Name

MOST_REPEATS = 1000

_Word = Annotated[str, Field(min_length=1, max_length=1000)]


class NewRun(Body):
    ids: list[_Word] = Field([], max_length=10_000, description="Cases, and all below them.")
    exact: bool = Field(False, description="True leaves out the cases below `ids`.")
    tags: list[_Word] = Field([], max_length=100)
    repeat: int = Field(1, ge=1, le=MOST_REPEATS)
    name: Name = Field("", description="A label to compare by.")
    timeout_ms: int | None = Field(None, ge=1, le=86_400_000, description="For each attempt.")
    generation: int | None = Field(None, ge=1, lt=10**9, description="By default the active one.")


class NewCase(Body):
    name: str = Field("", max_length=200, description="By default from the first message.")
    write: bool = Field(True, description="False asks only for the source.")
    turn_id: str = Field("", max_length=40, description="The last turn; by default all are sent.")


class RunFilter(Query):
    cursor: str = ""
    limit: int = Field(50, ge=1, le=200)


class RunQuery(Query):
    results: bool = Field(True, description="False leaves out `result`, for polling.")


class Pair(Query):
    before: str = Field("previous", description="An id, a name, `latest` or `previous`.")
    after: str = "latest"


class CaseSummary(Wire):
    id: str
    tags: list[str] = []
    description: str | None = None
    live: bool = Field(False, description="Whether its writes are real.")


class Cases(Ok):
    cases: list[CaseSummary]
    problems: list[str] = Field(description="Why the evals do not load.")


class CaseFile(FileRef):
    path: str = Field(description="Where it belongs, from the agent's folder.")


class SavedCase(Ok):
    case_id: str
    path: str = Field(description="Where it belongs, from the agent's folder.")
    written: bool = Field(description="False where the server cannot write there.")
    source: str
    files: list[CaseFile] = Field(description="The attachments that the case sends.")


class RunSummary(Wire):
    id: str
    agent: str
    name: str | None
    origin: Literal["cli", "server", "gate"]
    status: Literal["queued", "running", "passed", "failed", "cancelled", "interrupted", "error"]
    problem: str | None
    generation: str | None
    mode: str
    repeat: int
    planned: int = Field(description="Attempts in all; 0 until it has started.")
    attempts: int = Field(description="Those that have ended.")
    passes: int
    agent_ms: float = Field(description="The attempts' time, added up.")
    tokens: float
    cost_usd: float | None
    started_by: str
    created_at: datetime
    ended_at: datetime | None
    playground_url: str


class RunDetail(RunSummary, Ok):
    result: RunResult | None = None


class Runs(Ok):
    runs: list[RunSummary]
    next: str | None


class Compared(Comparison, Ok):
    before: RunSummary
    after: RunSummary
