"""The plan for one step of a turn's tool calls."""

from dataclasses import dataclass, field
from typing import Literal

from agentserve import Approved, Tool
from agentserve.harness.calls.checked import CheckedCall
from agentserve.sdk.events import Action, ActionResult
from sessions.history.turn_state import Ask


@dataclass(frozen=True, slots=True)
class RunCall:
    action: Action
    checked: CheckedCall
    experiments: tuple[str, ...] = ()  # Those that a peer's session may join.
    approved: Approved | None = None

    @property
    def tool(self) -> Tool:
        return self.checked.tool


@dataclass(frozen=True, slots=True)
class WaitingCall:
    """A call that needs a person or a subagent. `ask` is None once they have been asked."""

    action: Action
    ask: Ask | None
    reason: Literal["approval", "question"] | None


@dataclass(slots=True)
class ToolStep:
    """What can be done about the open calls at this moment."""

    waits: list[WaitingCall]
    settled: list[ActionResult] = field(default_factory=list)
    batch: list[RunCall] = field(default_factory=list)
    jobs: list[RunCall] = field(default_factory=list)
