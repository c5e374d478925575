"""What a session's progress banner says, read from its log."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from agentserve.sdk import events
from agentserve.sdk.github.channel import BANNER_EVENTS
from sessions.log.records import Record, as_events
from sessions.models import Event

# A comment may be public. Only a name is shown, and only if it can be nothing but a name.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# With `wait=False` an approval outlasts its turn, so these count from the session's start.
_APPROVALS = (events.ApprovalRequested.type, events.ApprovalResolved.type)


@dataclass
class Progress:
    """How the latest turn stands."""

    turn_id: str | None = None
    started_at: datetime | None = None
    ending: str = ""
    calls: int = 0
    latest_tool: str = ""
    approvals: dict[str, events.ApprovalRequested] = field(default_factory=dict)
    questions: set[str] = field(default_factory=set)

    @classmethod
    def of_session(cls, session_id: str) -> "Progress":
        logged, progress = Event.objects.filter(session_id=session_id), cls()
        starts = logged.filter(type=events.TurnStarted.type).order_by("-index")
        start = starts.values_list("index", flat=True).first() or 0
        wanted = logged.filter(Q(index__gte=start, type__in=BANNER_EVENTS) | Q(type__in=_APPROVALS))
        columns = "session_id", "index", "type", "turn_uid", "at", "data"
        rows = wanted.order_by("index").values_list(*columns)
        for event in as_events(Record(*row) for row in rows):
            progress._add(event)
        return progress

    def _add(self, event: events.Event) -> None:
        # A queued turn can be dropped, and a tool called directly, while this one runs.
        is_own = event.turn_id == self.turn_id
        match data := event.data:
            case events.TurnStarted():
                self.turn_id, self.started_at = event.turn_id, event.at
            case events.ActionStarted() if is_own:
                self.calls, self.latest_tool = self.calls + 1, data.tool_name
            case events.ApprovalRequested():
                self.approvals[data.call_id] = data
            case events.ApprovalResolved():
                self.approvals.pop(data.call_id, None)
            case events.QuestionRequested():
                self.questions.add(data.call_id)
            case events.QuestionAnswered() | events.QuestionCancelled():
                self.questions.discard(data.call_id)
            case events.TurnCompleted() if is_own:
                self.ending = "✅ **Done.**"
            case events.TurnFailed(code="interrupted") if is_own:
                self.ending = "⏹️ **Stopped.**"
            case events.TurnFailed() if is_own or self.ending or not self.turn_id:
                # Its message may describe the server.
                if data.code != "interrupted":
                    self.ending = f"❌ **Failed** with {_named(data.code, 'an error')}."

    def text(self) -> str:
        tools = dict.fromkeys(_named(each.tool_name, "a tool") for each in self.approvals.values())
        listed = ", ".join(tools)
        if not self.ending and any(each.policy.wait for each in self.approvals.values()):
            return f"✋ **Waiting for approval** of {listed}."
        return (
            f"{self._state()} Still waiting for approval of {listed}." if tools else self._state()
        )

    def _state(self) -> str:
        if self.ending:
            return self.ending
        if self.questions:
            return "❓ **Waiting for an answer.**"
        if not self.calls:
            return "⏳ **Working.**"
        return f"⏳ **Working.** Step {self.calls}: {_named(self.latest_tool, 'a tool')}."


def _named(name: str, otherwise: str) -> str:
    return f"`{name}`" if _NAME.fullmatch(name) else otherwise
