"""Stops what a session is doing."""

from agentserve.access.callers import Caller
from sessions.lifecycle import turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Session
from sessions.ownership import require_use
from sessions.workspaces import message_files


def stop(caller: Caller, session: Session, *, cancel_approvals: bool = False) -> bool:
    """End every turn, subagents' too. Return whether there was anything to end.

    What earlier turns have left pending is cancelled only with `cancel_approvals`.
    """
    require_use(caller, session, "continue_any")

    def change(tx: Transaction) -> bool:
        log = tx.open(session.id)
        message_files.discard_queued(log)
        end = turn_end.cancel_all if cancel_approvals else turn_end.stop_turns
        if turn_id := end(tx, log, caller.principal):
            turn_end.move_on(tx, log, turn_id)
        return bool(turn_id)

    return writer.run(change, session.id)
