"""Folds a session's events into entries."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeVar

from agentserve.sdk import events
from agentserve.transcript.entries import (
    Call,
    Compaction,
    Entry,
    Message,
    Note,
    Progress,
    Reply,
    Turn,
    TurnOutcome,
)
from sessions.log.records import Record

Kind = TypeVar("Kind", bound=Entry)

_NOTICEABLE_WAIT = timedelta(milliseconds=250)
_RESUMED = {"crash": "Resumed after the server crashed", "shutdown": "Resumed after a restart"}
_UNSHOWN = (
    events.SessionStarted | events.SessionWaiting | events.SessionCompleted | events.SessionFailed
)


def fold(records: Iterable[Record]) -> list[Entry]:
    transcript = _Transcript()
    for record in records:
        transcript.add(record)
    return sorted(transcript.entries, key=lambda entry: entry.key)


class _Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._turns: dict[str, Turn] = {}
        self._messages: dict[str, Message] = {}
        self._progress: dict[str, Progress] = {}
        self._replies: dict[str, Reply] = {}
        self._calls: dict[str, Call] = {}

    def add(self, record: Record) -> None:
        data = record.parse()
        if data is None or isinstance(data, _UNSHOWN):
            return
        turn_id = record.turn_id or str(record.index)
        if turn_id not in self._turns:
            self._turns[turn_id] = Turn(record.index, record.at, record.at)
        self._record, self._turn = record, self._turns[turn_id]
        self._turn.latest, self._turn.version = record.at, record.index
        if isinstance(data, events.TurnProgress):
            self._add_progress(data)
            return
        if progress := self._progress.pop(turn_id, None):
            progress.ended, progress.version = record.at, record.index
        if message_id := vars(data).get("message_id"):
            self._add_to_reply(message_id, data)
        elif call := self._calls.get(vars(data).get("call_id", "")):
            self._add_to_call(call, data)
        else:
            self._add_to_turn(data)

    def _new(self, kind: type[Kind], **fields: Any) -> Kind:
        index, at = self._record.index, self._record.at
        entry = kind(turn=self._turn, index=index, version=index, at=at, **fields)
        self.entries.append(entry)
        return entry

    def _add_progress(self, data: events.TurnProgress) -> None:
        turn_id = self._record.turn_id
        progress = self._progress[turn_id] = self._progress.get(turn_id) or self._new(Progress)
        progress.text = data.text
        progress.version = progress.latest_index = self._record.index

    def _add_to_turn(self, data: events.EventData) -> None:
        record, turn = self._record, self._turn
        match data:
            case events.MessageReceived():
                self._messages[record.turn_id] = self._new(Message, text=data.text, held=True)
            case events.ActionsRequested():
                for place, action in enumerate(data.actions):
                    self._calls[action.call_id] = self._new(Call, action=action, place=place)
            case events.ApprovalRequested() | events.QuestionRequested():
                self._add_relayed(data)
            case events.TurnStarted():
                turn.started = record.at
                if message := self._messages.get(record.turn_id):
                    message.held = record.at - message.at > _NOTICEABLE_WAIT
                    message.version = record.index
            case events.TurnResumed() if data.reason in _RESUMED:
                self._new(Note, text=_RESUMED[data.reason])
            case events.CompactionCompleted():
                self._new(Compaction, completed=data)
            case events.TurnCompleted():
                turn.over = True
                self._new(TurnOutcome, completed=data)
            case events.TurnFailed():
                turn.over = True
                self._new(TurnOutcome, failed=data, turn_id=record.turn_id)
                if message := self._messages.get(record.turn_id):
                    message.version = record.index
            case events.SessionForked():
                self._new(Note, text="Forked from", session_id=data.from_session_id)

    def _add_relayed(self, ask: events.ApprovalRequested | events.QuestionRequested) -> None:
        fields = {"tool_name": "ask", "input": {}} | vars(ask)
        call = self._new(Call, action=events.Action(**fields), asker=ask.subagent)
        self._calls[ask.call_id] = call
        self._add_to_call(call, ask)

    def _add_to_reply(self, message_id: str, data: events.EventData) -> None:
        reply = self._replies.get(message_id) or self._new(Reply, message_id=message_id)
        self._replies[message_id] = reply
        reply.version, at = self._record.index, self._record.at
        match data:
            case events.MessageAppended():
                reply.pieces.append(data.delta)
            case events.ReasoningAppended():
                reply.thoughts.append(data.delta)
            case events.MessageDiscarded():
                reply.ended = at
            case events.MessageCompleted():
                reply.completed, reply.ended = data, at
                reply.at = at - timedelta(milliseconds=data.duration_ms)

    def _add_to_call(self, call: Call, data: events.EventData) -> None:
        index, at = self._record.index, self._record.at
        call.version = index
        match data:
            case events.ActionStarted():
                call.started = at
            case events.ActionProgress():
                call.progress = data.text
            case events.ActionResult():
                call.result, call.ended = data, call.ended or at
            case events.SubagentStarted():
                call.child = data
            case events.SubagentCompleted():
                call.report, call.ended = data, at
            case events.QuestionCancelled():
                call.settled = at
            case events.ApprovalRequested():
                call.approval, call.asked, call.wait_index = data, at, index
            case events.QuestionRequested():
                call.question, call.asked, call.wait_index = data, at, index
            case events.ApprovalResolved():
                call.resolution, call.settled, call.wait_index = data, at, index
            case events.QuestionAnswered():
                call.answer, call.settled, call.wait_index = data, at, index
