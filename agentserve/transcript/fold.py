"""Folds a session's events into entries, one event at a time and from any point of the log."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from agentserve.sdk import events
from agentserve.transcript.entries import (
    PAST_TENSE,
    Call,
    Compaction,
    Entry,
    MadeFile,
    Message,
    Note,
    Progress,
    Reply,
    Turn,
    TurnOutcome,
    UnreadableFile,
)

Kind = TypeVar("Kind", bound=Entry)

_UNSHOWN = (
    events.SessionStarted | events.SessionWaiting | events.SessionCompleted | events.SessionFailed
)


class Transcript:
    def __init__(self, log: Iterable[events.Event] = ()) -> None:
        self.entries: list[Entry] = []
        self.calls: dict[str, Call] = {}
        self.session_id: str | None = None
        self.last_turn: Turn | None = None
        """The last one to get its message, start or end."""
        self.usage = events.Usage()
        self.cost_usd: float | None = 0.0
        self._turns: dict[str, Turn] = {}
        self._last_replies: dict[str | None, Reply] = {}
        self._progress: dict[str | None, Progress] = {}
        self._replies: dict[str, Reply] = {}
        for event in log:
            self.add(event)

    @property
    def pending(self) -> list[events.ApprovalRequested | events.QuestionRequested]:
        """What waits for a person, oldest first."""
        calls = sorted(self.calls.values(), key=lambda call: call.wait_index)
        return [call.pending for call in calls if call.pending]

    @property
    def made_files(self) -> list[events.FileRef]:
        return [entry.file for entry in self.entries if isinstance(entry, MadeFile)]

    def by_turn(self) -> list[Entry]:
        """Return the entries with each turn's together. `entries` has the log's order."""
        return sorted(self.entries, key=lambda entry: entry.key)

    def add(self, event: events.Event) -> Sequence[Entry]:
        """Fold in the next event, and return the entries that it is about."""
        data, self.session_id = event.data, event.session_id
        if isinstance(data, _UNSHOWN):
            return []
        key = event.turn_id or str(event.index)
        if key not in self._turns:
            self._turns[key] = Turn(event.turn_id, event.index, event.at, event.at)
        self._event, self._turn = event, self._turns[key]
        self._turn.version = event.index
        if not self._turn.over:  # A request that it left pending may be decided days later.
            self._turn.latest = event.at
        if not isinstance(data, events.TurnProgress) and event.turn_id in self._progress:
            progress = self._progress.pop(event.turn_id)
            progress.ended, progress.version = event.at, event.index
        changed: Sequence[Entry]
        if data.type.startswith("file."):
            changed = self._add_file(data)
        elif message_id := vars(data).get("message_id"):
            changed = [self._add_to_reply(message_id, data)]
        elif call_id := vars(data).get("call_id"):
            changed = [self._add_to_call(call_id, data)]
        else:
            changed = self._add_to_turn(data)
        for entry in changed:
            entry.version = event.index
        return changed

    def _new(self, kind: type[Kind], **fields: Any) -> Kind:
        entry = kind(turn=self._turn, index=self._event.index, at=self._event.at, **fields)
        self.entries.append(entry)
        return entry

    def _add_to_turn(self, data: events.EventData) -> Sequence[Entry]:
        turn = self._turn
        message = turn.message
        match data:
            case events.MessageReceived(after_approval=events.Action() as action):
                self.last_turn, note = turn, self._new(Note, decided=data.text)
                self.calls[action.call_id] = self._new(Call, action=action, place=1, requested=True)
                return [note, self.calls[action.call_id]]
            case events.MessageReceived():
                self.last_turn = turn
                turn.message = self._new(
                    Message,
                    text=data.text,
                    sender=data.sender,
                    attachments=data.attachments,
                    context=data.context,
                )
                return [turn.message]
            case events.TurnQueued() if message:
                message.queue_position = data.position
                return [message]
            case events.TurnStarted():
                self.last_turn, turn.started = turn, self._event.at
                return [message] if message else []
            case events.TurnProgress():
                progress = self._progress.get(turn.id) or self._new(Progress)
                self._progress[turn.id] = progress
                progress.text, progress.latest_index = data.text, self._event.index
                return [progress]
            case events.ActionsRequested():
                for place, action in enumerate(data.actions):
                    call = self._new(Call, action=action, place=place, requested=True)
                    self.calls[action.call_id] = call
                return [self.calls[action.call_id] for action in data.actions]
            case events.TurnResumed(reason="crash" | "shutdown"):
                return [self._new(Note, resumed_after=data.reason)]
            case events.SessionForked():
                return [self._new(Note, forked_from=data.from_session_id)]
            case events.CompactionCompleted():
                self._add_cost(data.usage, data.cost_usd)
                return [self._new(Compaction, completed=data)]
            case events.TurnCompleted():
                self.last_turn, turn.completed = turn, data
                return [self._new(TurnOutcome)]
            case events.TurnFailed():
                self.last_turn, turn.failed = turn, data
                if (reply := self._last_replies.get(turn.id)) and reply.discarded:
                    reply.cut_short, reply.version = True, self._event.index
                outcome = self._new(TurnOutcome)
                return [message, outcome] if message else [outcome]
        return []

    def _add_file(self, data: events.EventData) -> Sequence[Entry]:
        match data:
            case events.FileCreated():
                return [self._new(MadeFile, file=data)]
            case events.FileUnreadable():
                return [self._new(UnreadableFile, refusal=data)]
        return []

    def _add_to_reply(self, message_id: str, data: events.EventData) -> Reply:
        reply = self._replies.get(message_id) or self._new(Reply, message_id=message_id)
        self._replies[message_id] = self._last_replies[self._turn.id] = reply
        match data:
            case events.MessageAppended():
                reply.deltas.append(data.delta)
            case events.ReasoningAppended():
                reply.reasoning_deltas.append(data.delta)
            case events.MessageDiscarded():
                reply.ended = self._event.at
            case events.MessageCompleted():
                reply.completed, reply.ended = data, self._event.at
                self._add_cost(data.usage, data.cost_usd)
        return reply

    def _add_to_call(self, call_id: str, data: events.EventData) -> Call:
        if call_id not in self.calls:
            tool = "task" if data.type.startswith("subagent.") else "ask"
            action = events.Action(**{"tool_name": tool, "input": {}} | vars(data))
            self.calls[call_id] = self._new(Call, action=action)
        call, index, at = self.calls[call_id], self._event.index, self._event.at
        match data:
            case events.ActionStarted():
                call.stage, call.started = "running", at
            case events.ActionProgress():
                call.progress = data.text
            case events.ActionResult():
                call.stage = "stubbed" if data.stubbed else data.status
                call.result, call.ended, call.pending = data, call.ended or at, None
            case events.SubagentStarted():
                call.child, call.child_session_id = data, data.child_session_id
            case events.SubagentCompleted():
                call.stage, call.report, call.ended = data.status, data, at
                self._add_cost(data.usage, data.cost_usd)
            case events.ApprovalRequested() | events.QuestionRequested():
                call.pending, call.asked, call.settled, call.wait_index = data, at, None, index
                call.asker, call.child_session_id = data.subagent, data.child_session_id
                if isinstance(data, events.ApprovalRequested):
                    call.stage, call.approval = "needs approval", data
                else:
                    call.stage, call.question = "needs an answer", data
            case events.ApprovalResolved():
                call.stage, call.resolution = PAST_TENSE[data.decision], data
                call.pending, call.settled, call.wait_index = None, at, index
            case events.QuestionAnswered():
                call.stage, call.answer = "answered", data
                call.pending, call.settled, call.wait_index = None, at, index
            case events.QuestionCancelled():
                call.stage, call.pending, call.settled = "cancelled", None, at
        return call

    def _add_cost(self, usage: events.Usage, cost_usd: float | None) -> None:
        """Count by step, so that a failed or parked turn shows what it spent too."""
        self.usage += usage
        if self.cost_usd is not None:
            self.cost_usd = None if cost_usd is None else self.cost_usd + cost_usd
