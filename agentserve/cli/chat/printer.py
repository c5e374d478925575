"""Shows events to a person as they arrive."""

from collections.abc import Callable

from agentserve.cli.terminal import as_json, note, shorten
from agentserve.sdk import events

_DECIDED = {"approve": "approved", "deny": "denied", "expire": "expired", "cancel": "cancelled"}


class Printer:
    """Prints the model's words through `replies`, if given, and all else through `steps`."""

    def __init__(
        self,
        replies: Callable[[str, str], None] | None = None,
        steps: Callable[[str], None] = note,
    ) -> None:
        self._replies = replies
        self._steps = steps
        self._streamed: set[str] = set()
        self._mid_line = False

    def replay(self, event: events.Event) -> None:
        """Show an event of the past, with what the person typed then."""
        match data := event.data:
            case events.MessageReceived():
                self.step(f"> {data.text}")
            case events.QuestionAnswered():
                self.step(f"> {data.answer}")
            case events.QuestionRequested():
                self.step(f"[question] {data.question}")
            case events.MessageAppended() | events.MessageDiscarded() | events.TurnProgress():
                pass
            case _:
                self.show(event)

    def show(self, event: events.Event) -> None:
        match data := event.data:
            case events.MessageAppended():
                self._streamed.add(data.message_id)
                self._reply(data.delta)
            case events.MessageCompleted():
                if data.message_id not in self._streamed:
                    self._reply(data.text)
                self._end_line()
            case events.MessageDiscarded() if self._replies:
                self.step("[that partial reply was withdrawn]")
            case events.ActionsRequested():
                for call in data.actions:
                    self.step(f"[call] {call.tool_name} {shorten(as_json(call.input))}")
            case events.ActionProgress():
                self.step(f"[{data.tool_name}] {data.text}")
            case events.ActionResult():
                status = "stubbed" if data.stubbed else data.status
                self.step(f"[{status}] {data.tool_name} {shorten(as_json(data.output))}")
            case events.SubagentStarted():
                self.step(f"[subagent] {data.name} started as {data.child_session_id}")
            case events.SubagentCompleted():
                self.step(f"[subagent] {data.name} {data.status}")
            # The prompt comes only once the other subagents have ended or wait too.
            case events.ApprovalRequested(subagent=str()):
                self.step(f"[subagent] {data.subagent} needs approval of {data.tool_name}")
            case events.ApprovalResolved():
                by = f" by {data.by}" if data.by else ""
                self.step(f"[approval] {data.tool_name} {_DECIDED[data.decision]}{by}")
            case events.CompactionCompleted():
                sizes = f"{data.tokens_before:,} tokens to {data.tokens_after:,}"
                self.step(f"[compacted] from about {sizes}")
            case events.TurnQueued():
                self.step(f"[queued] position {data.position}")
            case events.TurnProgress():
                self.step(data.text)
            case events.TurnResumed(reason="crash" | "shutdown"):
                self.step(f"[resumed] after a {data.reason}")
            case events.TurnFailed():
                self.step(f"[turn failed] {data.code}: {data.message}")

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
