"""Prints a transcript's entries as their events arrive."""

from collections.abc import Callable

from agentserve.cli.terminal import as_json, note, shorten
from agentserve.sdk import events
from agentserve.transcript.entries import (
    Call,
    Compaction,
    MadeFile,
    Message,
    Note,
    Progress,
    Reply,
    TurnOutcome,
    UnreadableFile,
)
from agentserve.transcript.fold import Transcript


class Printer:
    """Prints the model's words through `replies`, if given, and all else through `steps`."""

    def __init__(
        self,
        replies: Callable[[str, str], None] | None = None,
        steps: Callable[[str], None] = note,
    ) -> None:
        self._replies = replies
        self._steps = steps
        self._transcript = Transcript()
        self._mid_line = False

    def show(self, event: events.Event, *, replay: bool = False) -> None:
        """A replay has what the person typed then, and no partial replies or turn progress."""
        for entry in self._transcript.add(event):
            match entry, event.data:
                case Message(), events.MessageReceived() if replay:
                    self.step(f"> {entry.text}")
                    for file in entry.attachments:
                        self.step(f"[attached] {_about(file)}")
                case Message(), events.TurnQueued():
                    self.step(f"[queued] position {entry.queue_position}")
                case Reply(), events.MessageAppended() if not replay:
                    self._reply(entry.deltas[-1])
                case Reply(), events.MessageCompleted():
                    if replay or not entry.deltas:
                        self._reply(entry.text)
                    self._end_line()
                case Reply(discarded=True), _ if self._replies and not replay:
                    self.step("[that partial reply was withdrawn]")
                case Call(), data if line := _call_line(entry, data, replay):
                    self.step(line)
                case MadeFile(), _:
                    self.step(f"[file] {_about(entry.file)}")
                case UnreadableFile(), _:
                    self.step(f"[file not read] {entry.text}")
                case Progress(), _ if not replay:
                    self.step(entry.text)
                case Compaction(completed=done), _:
                    sizes = f"{done.tokens_before:,} tokens to {done.tokens_after:,}"
                    self.step(f"[compacted] from about {sizes}")
                case Note(), _ if entry.resumed_after:
                    self.step(f"[resumed] after a {entry.resumed_after}")
                case TurnOutcome(), _ if failed := entry.turn.failed:
                    self.step(f"[turn failed] {failed.code}: {failed.message}")
                case TurnOutcome(), events.TurnCompleted(citations=citations):
                    for each in citations:
                        self.step(f"[{each.number}] {each.title} ({each.place})")

    def step(self, text: str) -> None:
        self._end_line()
        self._steps(text)

    def _reply(self, text: str) -> None:
        if self._replies and text:
            self._replies(text, "")
            self._mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._replies and self._mid_line:
            self._replies("", "\n")
            self._mid_line = False


def _about(file: events.FileRef) -> str:
    return f"{file.name} ({file.media_type}, {file.size:,} bytes)"


def _call_line(call: Call, change: events.EventData, replay: bool) -> str | None:
    name = call.action.tool_name
    match change:
        case events.ActionsRequested():
            return f"[call] {name} {shorten(as_json(call.action.input))}"
        case events.ActionProgress():
            return f"[{name}] {call.progress}"
        case events.ActionResult():
            return f"[{call.stage}] {change.tool_name} {shorten(as_json(change.output))}"
        case events.SubagentStarted():
            return f"[subagent] {change.name} started as {call.child_session_id}"
        case events.SubagentCompleted():
            return f"[subagent] {change.name} {call.stage}"
        # The prompt comes only once the other subagents have ended or wait too.
        case events.ApprovalRequested() if call.asker:
            return f"[subagent] {call.asker} needs approval of {name}"
        case events.ApprovalUpdated():
            return f"[approval] {name} approved by {change.by}, and waits for another person"
        case events.ApprovalResolved():
            return f"[approval] {name} {call.stage}" + (f" by {change.by}" if change.by else "")
        case events.QuestionRequested() if replay:
            return f"[question] {change.question}"
        case events.QuestionAnswered() if replay:
            return f"> {change.answer}"
    return None
