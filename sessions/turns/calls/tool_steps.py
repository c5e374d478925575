"""The plan for one step of a turn's tool calls."""

from dataclasses import dataclass, field
from typing import Literal

from agentserve import Approved, Tool
from agentserve.harness.calls.checked import CheckedCall
from agentserve.harness.tools.peer import PeerTool
from agentserve.loader import Project
from agentserve.sdk.events import Action, ActionResult
from sessions.history.turn_state import Ask
from sessions.lifecycle import call_results
from sessions.lifecycle.intake import session_start
from sessions.log.transaction import Log, Transaction
from sessions.turns.calls import peers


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


def start_step(step: ToolStep, project: Project, turn_id: str, tx: Transaction, log: Log) -> None:
    """A child is made in the commit that starts its call, so a crash cannot part the two."""
    started = [call_results.started(run.action, run.tool) for run in step.batch + step.jobs]
    log.append(turn_id, *started)
    for job in step.jobs:
        if isinstance(job.tool, PeerTool):
            slug, message = job.tool.slug, job.checked.arguments["message"]
            opened = peers.open_peer(tx, log, job.action, slug, message, job.experiments)
            log.append(turn_id, opened)
            continue
        subagent = project.subagents[job.checked.arguments["subagent"]]
        call_id, prompt = job.action.call_id, job.checked.arguments["prompt"]
        log.append(turn_id, session_start.open_child(tx, log, subagent, call_id, prompt))
