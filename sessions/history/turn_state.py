"""Folds a turn's events into its state: open calls, usage and running time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_core import from_json

from agentserve.sdk import events
from agentserve.sdk.approvals import Approved
from agentserve.sdk.events import Action, Usage
from sessions.log.records import Record

# These can be logged long after a turn's runner died, so they say nothing of how long it ran.
_NOT_BY_THE_RUNNER = (
    events.TurnQueued,
    events.ApprovalUpdated,
    events.ApprovalResolved,
    events.QuestionAnswered,
)

DELTAS = (events.MessageAppended.type, events.ReasoningAppended.type)

Ask = events.ApprovalRequested | events.QuestionRequested


@dataclass(slots=True)
class OpenCall:
    """A tool call that has no result yet."""

    action: Action
    asked: bool = False
    is_question: bool = False
    by_client: bool = False  # The sender's app was asked to run it.
    shown: Any = None  # The whole input that was put up for approval, if the log has it.
    approved: Approved | None = None
    resolution: events.ApprovalResolved | None = None
    answer: str | None = None
    answer_files: list[events.FileRef] = field(default_factory=list)
    started: dict[str, Any] | None = None  # The private part of `action.started`.
    orphaned: bool = False  # The runner that started it is gone.
    child: "ChildSession | None" = None

    def resolve(self, resolution: events.ApprovalResolved) -> None:
        """From here on `shown` is what must run, with any change that an approver made."""
        self.resolution = resolution
        if resolution.decision == "approve":
            by, requested = resolution.by or "", self.shown or self.action.input
            approvers = (*resolution.earlier_approvers, by)
            self.approved = Approved(by, resolution.reason, requested, approvers)
            self.shown = self.shown if resolution.input is None else resolution.input

    @property
    def pending(self) -> bool:
        return self.asked and self.resolution is None and self.answer is None

    @property
    def delegated(self) -> bool:
        return self.child is not None and self.child.status is None


@dataclass(slots=True)
class ChildSession:
    """The session that a `task` call started, and at last what came of it."""

    session_id: str
    began: datetime
    status: events.ActionStatus | None = None
    output: Any = None
    duration_ms: int = 0


@dataclass(slots=True)
class TurnState:
    started: bool = False
    ended: bool = False
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0
    # Apart from the turn's own, because each subagent's turn has a row with its own share.
    delegated_usage: Usage = field(default_factory=Usage)
    delegated_usd: float | None = 0
    known_usd: float = 0  # Of both, leaving out what has no price.
    run_seconds: float = 0
    crashes: int = 0  # Since the last finished step.
    misfits: list[str] = field(default_factory=list)  # Why answers did not fit `output`.
    open_message: str | None = None
    calls: dict[str, OpenCall] = field(default_factory=dict)
    # What subagents have asked of a person, and nobody has settled.
    relayed: dict[str, Ask] = field(default_factory=dict)
    running_since: datetime | None = None
    # The call with `wait=False` whose decision started the turn, with the input as decided.
    after_approval: Action | None = None
    was_edited: bool = False
    # What its message asked for.
    output_schema: dict[str, Any] | None = None
    without_tools: bool = False
    client_tools: Sequence[events.ClientTool] = ()

    @property
    def whole_usage(self) -> Usage:
        return self.usage + self.delegated_usage

    @property
    def whole_usd(self) -> float | None:
        return add_costs(self.cost_usd, self.delegated_usd)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "TurnState":
        state = cls()
        for record in records:
            state.apply(record, record.parse())
        return state

    def apply(self, record: Record, data: events.EventData | None) -> None:
        self._count_time(record.at, data)
        if data and vars(data).get("child_session_id"):
            self._apply_from_child(record, data)
            return
        match data:
            case events.MessageReceived(after_approval=Action() as action):
                self._reopen(action, record.parse_private())
            case events.MessageReceived():
                self.output_schema, self.without_tools = data.output_schema, data.without_tools
                self.client_tools = data.client_tools
            case events.MessageAppended() | events.ReasoningAppended():
                self.open_message = data.message_id
            case events.MessageDiscarded():
                self.open_message = None
            case events.MessageCompleted():
                self.open_message, self.crashes = None, 0
                self.count(data)
            case events.CompactionCompleted():
                self.crashes = 0
                self.spend(data.usage, data.cost_usd, data.cost_usd or 0)
            case events.ActionsRequested():
                self.calls = {action.call_id: OpenCall(action) for action in data.actions}
            case events.ActionStarted():
                call = self.calls[data.call_id]
                call.started, call.orphaned = record.parse_private(), False
            case events.ActionResult():
                self.calls.pop(data.call_id, None)
                self.crashes = 0
            case events.TurnStarted():
                self.started = True
            case events.TurnCompleted() | events.TurnFailed():
                self.ended = True
            case events.TurnResumed():
                self.crashes += data.reason == "crash"
                self.abandon()
            case events.ApprovalRequested() if not data.policy.wait:
                del self.calls[data.call_id]  # The turn goes on, and a later one has the call.
            case events.ApprovalRequested() | events.QuestionRequested():
                call = self.calls[data.call_id]
                call.asked, call.is_question = True, isinstance(data, events.QuestionRequested)
                call.by_client = bool(vars(data).get("client_call"))
                if isinstance(data, events.ApprovalRequested) and record.private:
                    call.shown = data.input if record.parse_private().get("whole") else None
            case events.ApprovalResolved() if data.call_id in self.calls:
                self.calls[data.call_id].resolve(data)
            case events.QuestionAnswered():
                self.calls[data.call_id].answer = data.answer
                self.calls[data.call_id].answer_files = data.attachments

    def apply_delta(self, record: Record) -> None:
        """Do what `apply` would, without building the event. Most events are deltas."""
        self.open_message = from_json(record.data)["messageId"]
        if self.running_since:
            self.run_seconds += max((record.at - self.running_since).total_seconds(), 0)
            self.running_since = record.at

    def _reopen(self, decided: Action, private: dict[str, Any]) -> None:
        written = decided.model_copy(update={"input": private["written"]})
        call = self.calls[decided.call_id] = OpenCall(written, asked=True, shown=private["shown"])
        call.resolve(resolution := events.ApprovalResolved.model_validate(private["resolution"]))
        self.after_approval, self.was_edited = decided, resolution.input is not None

    def _apply_from_child(self, record: Record, data: events.EventData) -> None:
        match data:
            case events.SubagentStarted():
                self.calls[data.call_id].child = ChildSession(data.child_session_id, record.at)
            case events.SubagentCompleted():
                private = record.parse_private()
                self.delegated_usage += data.usage
                self.delegated_usd = add_costs(self.delegated_usd, data.cost_usd)
                self.known_usd += private["knownUsd"]
                if child := self.calls[data.call_id].child:
                    child.status, child.output = data.status, private["output"]
                    child.duration_ms = round((record.at - child.began).total_seconds() * 1000)
            case events.ApprovalRequested() | events.QuestionRequested():
                self.relayed[data.call_id] = data
            case events.ApprovalResolved() | events.QuestionAnswered() | events.QuestionCancelled():
                del self.relayed[data.call_id]

    def abandon(self) -> None:
        """Note that nobody is watching the calls that were started."""
        for call in self.calls.values():
            call.orphaned = True

    def count(self, reply: events.MessageCompleted) -> None:
        self.steps += 1
        self.spend(reply.usage, reply.cost_usd, reply.cost_usd or 0)

    def spend(self, usage: Usage, cost_usd: float | None, known_usd: float) -> None:
        self.usage += usage
        self.cost_usd = add_costs(self.cost_usd, cost_usd)
        self.known_usd += known_usd

    def _count_time(self, at: datetime, data: events.EventData | None) -> None:
        if isinstance(data, events.TurnStarted | events.TurnResumed):
            self.running_since = at
        elif self.running_since and any(call.delegated for call in self.calls.values()):
            self.running_since = at  # A subagent has a clock of its own.
        elif self.running_since and not isinstance(data, _NOT_BY_THE_RUNNER):
            self.run_seconds += max((at - self.running_since).total_seconds(), 0)
            self.running_since = None if isinstance(data, events.SessionWaiting) else at


def add_costs(first: float | None, second: float | None) -> float | None:
    """One unknown price makes the sum unknown."""
    return None if first is None or second is None else first + second
