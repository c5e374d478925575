"""Folds events into a trajectory: what was answered, called and spent, and what still waits."""

from collections.abc import Iterable
from typing import Any, Literal

from agentserve.sdk import events
from agentserve.sdk.events import ApprovalRequested, Event, QuestionRequested, Usage


class Trajectory:
    """Calls and usage add up over all the turns given; the outcome is the last one's."""

    def __init__(self, log: Iterable[Event]) -> None:
        self.session_id: str | None = None
        self.turn_id: str | None = None
        self.status: Literal["unfinished", "waiting", "completed", "failed"] = "unfinished"
        self.response: str | None = None
        self.output: Any = None
        self.error: events.TurnFailed | None = None
        self.usage = Usage()
        self.cost_usd: float | None = 0.0
        self.calls: dict[str, dict[str, Any]] = {}
        self.pending: dict[str, ApprovalRequested | QuestionRequested] = {}
        for event in log:
            self._add(event)
        if self.pending:
            self.status = "waiting"

    def as_json(self) -> dict[str, Any]:
        pending = self.pending.values()
        return {
            "ok": self.status == "completed",
            "sessionId": self.session_id,
            "turnId": self.turn_id,
            "status": self.status,
            "response": self.response,
            "output": self.output,
            "error": self.error and self.error.model_dump(),
            "toolCalls": list(self.calls.values()),
            "approvals": [
                call.model_dump(mode="json")
                for call in pending
                if isinstance(call, ApprovalRequested)
            ],
            "questions": [
                call.model_dump() for call in pending if isinstance(call, QuestionRequested)
            ],
            "usage": self.usage.model_dump(),
            "costUsd": self.cost_usd,
        }

    def _add(self, event: Event) -> None:
        self.session_id = event.session_id
        match data := event.data:
            case events.MessageReceived() | events.TurnStarted():
                self.turn_id, self.status = event.turn_id, "unfinished"
                self.response = self.output = self.error = None
            case (
                events.MessageCompleted()
                | events.CompactionCompleted()
                | events.SubagentCompleted()
            ):
                # Counted by step, so that a failed or parked turn shows what it spent too.
                self.usage += data.usage
                if self.cost_usd is not None:
                    self.cost_usd = None if data.cost_usd is None else self.cost_usd + data.cost_usd
            case events.ActionsRequested():
                unanswered = {"status": "pending", "isError": False, "output": None}
                for action in data.actions:
                    self.calls[action.call_id] = action.model_dump() | unanswered
            case events.SubagentStarted():
                self.calls.setdefault(data.call_id, {})["childSessionId"] = data.child_session_id
            case events.ActionResult():
                self.calls.setdefault(data.call_id, {}).update(data.model_dump())
                self.pending.pop(data.call_id, None)
            case ApprovalRequested() | QuestionRequested():
                self.pending[data.call_id] = data
            case events.ApprovalResolved() | events.QuestionAnswered() | events.QuestionCancelled():
                self.pending.pop(data.call_id, None)
            case events.TurnCompleted():
                self.turn_id, self.status, self.error = event.turn_id, "completed", None
                self.response, self.output = data.result, data.output
            case events.TurnFailed():
                self.turn_id, self.status, self.error = event.turn_id, "failed", data
                self.response = self.output = None
