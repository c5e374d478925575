"""The result of an eval run, as `eval --json` prints it and a stored run keeps it."""

from datetime import datetime
from typing import Literal

from pydantic import computed_field

from agentserve.sdk.evals.verdicts import Check, ToolCall
from agentserve.sdk.events import Usage, Wire
from agentserve.text.sanitize import Text


class Attempt(Wire):
    """One run of one case. `number` counts from 1, and goes beyond it under `--repeat`.

    `error` says what ended the case early, if it was not a check. An attempt that passed has no
    error, at least one check, and none that failed. Time, tokens and cost are the agent's own,
    with its subagents' and without the judge's. An unknown price is None.
    """

    case_id: Text
    number: int
    ok: bool
    checks: list[Check] = []
    error: Text | None = None
    reply: Text = ""
    tool_calls: list[ToolCall] = []
    duration_ms: int = 0
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    metrics: dict[Text, float] = {}
    logs: list[Text] = []
    session_ids: list[str] = []
    trace_url: str | None = None


class CaseResult(Wire):
    """A case passes when every attempt does."""

    id: Text
    tags: list[Text] = []
    attempts: list[Attempt]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return 0 < self.passes == len(self.attempts)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passes(self) -> int:
        return sum(attempt.ok for attempt in self.attempts)


class RunResult(Wire):
    """`passed` and `failed` count cases. A cancelled run has only the attempts that ended."""

    agent: str
    generation: str | None = None
    mode: Literal["model", "record", "replay"] = "model"
    repeat: int = 1
    started_at: datetime
    duration_ms: int = 0
    cancelled: bool = False
    results: list[CaseResult]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return bool(self.results) and not self.failed and not self.cancelled

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> int:
        return sum(result.ok for result in self.results)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed(self) -> int:
        return len(self.results) - self.passed
