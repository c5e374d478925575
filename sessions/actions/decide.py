"""Approves or denies a call that waits for a person."""

from typing import Literal

from agentserve.access.callers import Caller
from sessions.lifecycle import approvals
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Session


def decide(
    caller: Caller,
    session: Session,
    call_id: str,
    decision: Literal["approve", "deny"],
    reason: str | None = None,
) -> None:
    """Refuses unless the caller may approve for the agent whose call it is."""
    caller.require("approve")
    caller.require_reach(session.agent)

    def change(tx: Transaction) -> None:
        approvals.decide(tx, tx.open(session.id), call_id, decision, caller, reason or None)

    writer.run(change, session.id)
