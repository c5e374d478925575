"""Folds a session's log into what the model is sent."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agentserve.providers.context_window.budget import ContextUsage, estimate
from agentserve.providers.context_window.cuts import HistorySummary
from agentserve.providers.context_window.sizes import message_size
from agentserve.providers.files.withheld_files import LEFT_OUT, unanswered_files, withhold
from agentserve.providers.request_memo import MemoizedMessages, RequestMemo
from agentserve.providers.types import AssistantMessage, Message, ToolResult, UserMessage
from agentserve.sdk import events
from agentserve.sdk.events import Action, FileRef
from sessions.history.checkpoints import Checkpoint, last_checkpoint
from sessions.history.deferred_calls import outcome_note, withdrawn_action
from sessions.history.edits import edit_note
from sessions.history.files import UnreadFile, past_request_limits, with_file
from sessions.history.turn_state import DELTAS, TurnState
from sessions.log.records import Record, read_records

# No tokenizer packs more in. Such a count is missing, or leaves out what the server had cached.
_MOST_BYTES_PER_TOKEN = 20
_REFUSED = "came with a request that the provider's filter refused."


def user_message(data: events.MessageReceived) -> UserMessage:
    return UserMessage(f"{data.context}\n\n{data.text}" if data.context else data.text)


def _result_text(result: events.ActionResult) -> str:
    output = result.output
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)


class History:
    """A conversation as of `next_index`. The log only grows, so it is kept between turns."""

    def __init__(self) -> None:
        self.next_index = 0
        self.compacted = HistorySummary()
        self.through_index: int | None = None  # The last event that the summary stands for.
        self.recent: list[Message] = []  # The messages after it.
        self.indexes: list[int] = []  # The event at which each of those joined.
        self.just_compacted = False
        self.signed_prompt: str | None = None  # What the open turn's reasoning is tied to.
        self.client_tools: Sequence[events.ClientTool] = ()  # Of the turn that started last.
        self.held_bytes = 0  # An estimate of its memory: the events since the last compaction.
        self.memo = RequestMemo()
        self.open_turns: dict[str, TurnState] = {}
        self.first_indexes: dict[str, int] = {}  # Of the open turns.
        self.unread_files: list[UnreadFile] = []  # They are read before the model is next asked.
        self.had_files = False
        self.has_more_to_read = False  # The model lacks all or part of a file that it may ask for.
        # A queued message is logged in the middle of another turn, and joins at its own.
        self._waiting: dict[str, list[tuple[UserMessage, Sequence[FileRef]]]] = {}
        self._answer_files: set[str] = set()  # A person sent these, though a result has them.
        self._result_files: dict[str, Sequence[FileRef]] = {}
        self._results: dict[str, ToolResult | None] = {}
        self._edit_notes: dict[str, str] = {}
        self._last_prompt: str | None = None
        self._size = 0
        self._counted: tuple[int, int] | None = None  # Tokens, and the size that they stood for.

    @classmethod
    def from_checkpoint(cls, session_id: str, start: int, end: int) -> "History | None":
        """Skip to the last compaction between `start` and `end`, if any. Read on from there."""
        checkpoint = last_checkpoint(session_id, start, end)
        if checkpoint is None:
            return None
        history, turns = cls(), checkpoint.open_turns
        for record in read_records(session_id, min(turns.values()), checkpoint.seen):
            if record.turn_id in turns:
                history._apply(record, record.parse())
        history.next_index = checkpoint.seen
        return history

    @property
    def messages(self) -> list[Message]:
        return self.compacted.before(self.recent)

    @property
    def size(self) -> int:
        return self._size

    def size_after(self, last: events.ActionResult) -> int:
        """What `size` will be once the last open call has this result."""
        results = [*self._results.values(), ToolResult(last.call_id, _result_text(last), False)]
        return self._size + sum(map(message_size, filter(None, results)))

    def memoized(self) -> MemoizedMessages:
        """Only for a history with no files, whose content is loaded for one request at a time."""
        return MemoizedMessages(self.messages, self._size, self.memo)

    def context_usage(self, prompt_size: int) -> ContextUsage:
        """Size the next request: the provider's last count, and an estimate of what came since."""
        prompt_size += sum(len(tool.model_dump_json()) for tool in self.client_tools)
        tokens, size_then = self._counted or (estimate(prompt_size), 0)
        return ContextUsage(tokens + estimate(self._size - size_then), prompt_size, self._size)

    def extend(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.index != self.next_index:
                continue
            if record.type not in DELTAS:
                self._apply(record, record.parse())
            elif turn := self.open_turns.get(record.turn_id):
                turn.apply_delta(record)
            self.next_index += 1

    def withhold(self, faults: Mapping[str, str] | None) -> None:
        """Take these files out for good, so that no provider is sent one that it refused again."""
        if faults:
            self.recent = withhold(self.recent, faults)
            self.has_more_to_read |= LEFT_OUT in faults.values()
            self._size = sum(map(message_size, self.messages))

    def _apply(self, record: Record, data: events.EventData | None) -> None:
        if isinstance(data, events.ActionResult) and (action := withdrawn_action(record, data)):
            return self._add(record, UserMessage(outcome_note(action, data, edited=False)))
        turn = self.open_turns.get(record.turn_id)
        if turn is None:
            if not isinstance(data, events.MessageReceived | events.ActionsRequested):
                return
            turn = self.open_turns[record.turn_id] = TurnState()
            self.first_indexes[record.turn_id] = record.index
        turn.apply(record, data)
        if record.type not in DELTAS:
            self.held_bytes += record.memory()
        match data:
            case events.MessageReceived(after_approval=None):
                message = user_message(data), data.attachments
                self._waiting.setdefault(record.turn_id, []).append(message)
            case events.TurnStarted() | events.TurnFailed():
                # A filter would refuse every later request that held the same picture.
                if isinstance(data, events.TurnFailed) and data.code == "refused":
                    self.withhold({file.id: _REFUSED for file in unanswered_files(self.recent)})
                for said, attachments in self._waiting.pop(record.turn_id, ()):
                    self._add(record, said, attachments)
                self.signed_prompt = None
                if isinstance(data, events.TurnStarted):
                    self.client_tools = turn.client_tools
                # The log cannot show what such a turn went on to do, so the model is warned.
                if isinstance(data, events.TurnFailed) and data.code == "restored":
                    self._add(record, UserMessage(data.message))
            case events.FileRead() | events.FileUnreadable():
                self._add_file(data, record)
            case events.QuestionAnswered():
                self._answer_files.update(ref.id for ref in data.attachments)
            case events.MessageCompleted():
                self._add_reply(turn, data, record)
            case events.CompactionCompleted():
                self._compact(data, Checkpoint.of(record))
                waiting = (each for messages in self._waiting.values() for each, _ in messages)
                self.held_bytes = record.memory() + sum(map(message_size, waiting))
            case events.ActionsRequested() if turn.started:
                self._add_calls(data.actions, record.parse_private())
            case events.ApprovalRequested() if not data.policy.wait:
                told = record.parse_private()["told"]
                self._answer_call(ToolResult(data.call_id, told, False), record)
            case events.ApprovalResolved() if data.input is not None and data.call_id in turn.calls:
                self._edit_notes[data.call_id] = edit_note(data.input)
            case events.ActionResult() if (
                late := turn.after_approval
            ) and late.call_id == data.call_id:
                files = record.parse_private().get("filesNote", "")
                note = outcome_note(late, data, edited=turn.was_edited, files=files)
                self._add(record, UserMessage(note), data.files)
            case events.ActionResult() if turn.started:
                self._add_result(data, record)
            case events.ActionResult():
                turn.ended = True  # A direct call, which the model does not see.
        if turn.ended:
            del self.open_turns[record.turn_id], self.first_indexes[record.turn_id]

    def _add(self, record: Record, message: Message, files: Sequence[FileRef] = ()) -> None:
        for ref in files:
            call_id = None
            if isinstance(message, ToolResult) and ref.id not in self._answer_files:
                call_id = message.call_id
            place, chars = len(self.recent), len(message.text)
            self.unread_files.append(UnreadFile(ref, call_id, place, chars))
        self.recent.append(message)
        self.indexes.append(record.index)
        self._size += message_size(message)
        self.just_compacted = False

    def _add_file(self, data: events.FileRead | events.FileUnreadable, record: Record) -> None:
        unread = next((each for each in self.unread_files if each.ref.id == data.file_id), None)
        if unread is None:  # It was read, and then the model could not take it.
            return
        self.unread_files.remove(unread)
        before = self.recent[unread.place]
        after = self.recent[unread.place] = with_file(before, unread, data, record)
        self._size += message_size(after) - message_size(before)
        self.withhold(past_request_limits(self.recent))
        self.had_files = True
        self.has_more_to_read |= bool(record.parse_private().get("more"))

    def _compact(self, compaction: events.CompactionCompleted, checkpoint: Checkpoint) -> None:
        self.compacted = checkpoint.compacted(compaction.summary)
        self.through_index = compaction.through_index
        self.recent, self.indexes = checkpoint.kept, checkpoint.indexes
        self.had_files = self.has_more_to_read = checkpoint.had_files
        self.unread_files = []
        self._size = sum(map(message_size, self.messages))
        self._counted = compaction.tokens_after, self._size
        self.just_compacted, self.signed_prompt = True, None

    def _add_reply(self, turn: TurnState, reply: events.MessageCompleted, record: Record) -> None:
        private = record.parse_private()
        self.withhold(private.get("withheld"))
        size_sent, self._last_prompt = self._size, private.get("prompt")
        self._add(record, AssistantMessage(reply.text, native=private.get("native")))
        if reply.usage.input_tokens * _MOST_BYTES_PER_TOKEN > size_sent:
            tokens = private.get("tokens") or reply.usage.input_tokens + reply.usage.output_tokens
            self._counted = tokens, self._size
        if correction := private.get("correction"):
            self._add(record, UserMessage(correction))
            turn.misfits.append(correction)

    def _add_calls(self, actions: list[Action], private: dict[str, Any]) -> None:
        # The provider's blocks hold the calls, so they arrive with them. A fork between the reply
        # and its calls then has neither.
        bare = self.recent[-1]
        reply = self.recent[-1] = AssistantMessage(bare.text, actions, private.get("native"))
        self._size += message_size(reply) - message_size(bare)
        if reply.native:
            self.signed_prompt = self._last_prompt
        self._results = dict.fromkeys(action.call_id for action in actions)

    def _add_result(self, result: events.ActionResult, record: Record) -> None:
        text = self._edit_notes.pop(result.call_id, "") + _result_text(result)
        self._result_files[result.call_id] = result.files
        self._answer_call(ToolResult(result.call_id, text, result.is_error), record)

    def _answer_call(self, result: ToolResult, record: Record) -> None:
        self._results[result.call_id] = result
        if all(self._results.values()):
            for each in filter(None, self._results.values()):
                self._add(record, each, self._result_files.pop(each.call_id, ()))
