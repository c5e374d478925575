"""One session as `run`, `chat` and `approvals` drive it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentserve.cli.chat import trace
from agentserve.cli.chat.files import save_file
from agentserve.cli.chat.printer import Printer
from agentserve.cli.chat.trajectory import trajectory_of
from agentserve.cli.remote.connection import Target
from agentserve.cli.terminal import CliError, as_json, note
from agentserve.client import AgentClient, ApiError
from agentserve.sdk.events import (
    Action,
    ApprovalRequested,
    Event,
    FileCreated,
    MessageReceived,
    QuestionRequested,
    TurnCompleted,
    TurnFailed,
)
from agentserve.sdk.files import File
from agentserve.transcript.fold import Transcript


class Conversation:
    def __init__(
        self,
        target: Target,
        agent: AgentClient,
        session_id: str | None,
        printer: Printer,
        user: str | None = None,
        save_to: Path | None = None,
    ) -> None:
        self.agent = agent
        self.session_id = session_id or ""
        self.log: list[Event] = []
        self.attached: list[File] = []
        """The files that go with the next message."""
        self._save_to = save_to
        self._saved: dict[str, str] = {}
        self._target = target
        self._sender = {} if user is None else {"sendAs": {"id": user}}
        self._printer = printer
        self._records: list[Any] = []
        self._turn_id: str | None = None
        self._decided = ""  # The call that this command last decided.
        if session_id is not None:
            # This refuses an agent that does not load, whose turn would wait for the repair.
            agent.info()
            self._catch_up()

    @property
    def turn(self) -> Transcript:
        """The turn that this command started or answered."""
        return Transcript(event for event in self.log if event.turn_id == self._turn_id)

    @property
    def pending(self) -> list[ApprovalRequested | QuestionRequested]:
        return Transcript(self.log).pending

    def to_decide(self) -> dict[str, Any]:
        """By call id, the pending approvals that are this caller's to give, as they now are."""
        if not any(isinstance(each, ApprovalRequested) for each in self.pending):
            return {}
        listed = self.agent.session_approvals(self.session_id)
        return {each["callId"]: each for each in listed if _is_callers(each)}

    def send(self, message: str, **session_fields: Any) -> None:
        """Start a turn, and follow it. `session_fields` apply if this opens the session."""
        fields = self._sender | self._take_attached()
        with self._following():
            if self.session_id:
                sent = self.agent.follow_up(self.session_id, message, **fields)
            else:
                sent = self.agent.start(message, **fields, **session_fields)
            self.session_id, self._turn_id = sent["sessionId"], sent["turnId"]

    def decide(self, call_id: str, decision: str, reason: str | None, **edit: Any) -> None:
        with self._following():
            self.agent.decide(self.session_id, call_id, decision, reason, **edit)
            self._turn_id, self._decided = self._turn_of(call_id), call_id

    def answer(self, call_id: str, answer: str) -> None:
        with self._following():
            self.agent.answer(self.session_id, call_id, answer, **self._take_attached())
            self._turn_id = self._turn_of(call_id)

    def follow(self) -> None:
        """Show whatever the session is doing, until it waits."""
        with self._following():
            self._turn_id = None

    def save_files(self, folder: Path) -> int:
        """Save every file that the session's tools have made, and return how many there are."""
        made = Transcript(self.log).made_files
        for file in made:
            save_file(file.name, self.agent.download(file.id), folder)
        return len(made)

    def report(self) -> dict[str, Any]:
        """Save the trace, say how to answer what is pending, and return the turn's trajectory."""
        self._catch_up()
        self.explain_pending()
        try:
            path = str(trace.save(self._target.state, self.session_id, self._records))
        except OSError as error:
            note(f"The trace was not saved: {error}")
            path = None
        trajectory = trajectory_of(self.turn)
        for file in trajectory["files"]:
            file["path"] = self._saved.get(file["id"])
        return trajectory | {"trace": path}

    def explain_pending(self) -> None:
        command = self._target.command
        for call in self.pending:
            who = f"The subagent {call.subagent}" if call.subagent else "The turn"
            if isinstance(call, ApprovalRequested):
                who = who if call.policy.wait else "A call"
                note(f"{who} is waiting for approval of {call.tool_name} {as_json(call.input)}")
                note(f"  {command('approvals', 'approve', call.call_id)}")
                note(f"  {command('approvals', 'deny', call.call_id, '--reason', 'WHY')}")
            else:
                options = f" ({' / '.join(call.options)})" if call.options else ""
                note(f"{who} is waiting for an answer: {call.question}{options}")
                note(f"  {command('run', '--session', self.session_id, '--message', 'ANSWER')}")

    @contextmanager
    def _following(self) -> Iterator[None]:
        """After the block's request, show events until the turn ends or parks.

        Ctrl-C stops the turn, and another one leaves without waiting for that.
        """
        try:
            with _defer_interrupt():
                yield
            self._watch()
        except KeyboardInterrupt:
            if not self.session_id:
                raise
            self._printer.step("Stopping the turn.")
            self.agent.stop(self.session_id)
            self._watch()

    def _take_attached(self) -> dict[str, Any]:
        """They go once, so that a file which is refused does not hold up every later message."""
        files, self.attached = self.attached, []
        return {"attachments": files} if files else {}

    def _turn_of(self, call_id: str) -> str | None:
        return next(
            event.turn_id
            for event in self.log
            if isinstance(event.data, ApprovalRequested | QuestionRequested)
            and event.data.call_id == call_id
        )

    def _watch(self) -> None:
        for record in self.agent.follow(self.session_id, len(self._records), self._dropped):
            if event := self._record(record):
                self._printer.show(event)
                match event.data:
                    case MessageReceived(after_approval=Action(call_id=self._decided)):
                        self._turn_id = event.turn_id  # It runs a call with `wait=False`.
                    case FileCreated() if self._save_to:
                        self._save(event.data, self._save_to)
                ended = isinstance(event.data, TurnCompleted | TurnFailed)
                # Turns that others have queued behind ours are not ours to wait for.
                if ended and event.turn_id == self._turn_id:
                    return

    def _save(self, file: FileCreated, folder: Path) -> None:
        """The turn goes on whatever becomes of its file, so it is still followed and reported."""
        try:
            self._saved[file.id] = str(save_file(file.name, self.agent.download(file.id), folder))
        except (CliError, ApiError) as error:
            self._printer.step(f"[not saved] {error}")

    def _catch_up(self) -> None:
        for record in self.agent.events(self.session_id)[len(self._records) :]:
            self._record(record)

    def _record(self, record: Any) -> Event | None:
        event = trace.parse(record)
        self._records.append(record)
        if event:
            self.log.append(event)
        return event

    def _dropped(self, error: ApiError) -> None:
        self._printer.step(f"[reconnecting] {error}")


def _is_callers(approval: Any) -> bool:
    return bool(approval["mayDecide"] and not approval["hasApproved"])


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Hold back one Ctrl-C: a turn may start before the answer that says how to stop it."""
    pressed = False

    def remember(number: int, frame: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, remember)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed:
        signal.raise_signal(signal.SIGINT)
