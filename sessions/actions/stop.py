"""Stops what a session is doing."""

from agentserve.access.callers import Caller
from sessions.lifecycle import turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Session
from sessions.ownership import require_use
from sessions.workspaces import message_files


def stop(caller: Caller, session: Session) -> bool:
    """End every turn and pending request, subagents' too. Return whether there was one."""
    require_use(caller, session, "continue_any")

    def change(tx: Transaction) -> bool:
        log = tx.open(session.id)
        message_files.discard_queued(log)
        if turn_id := turn_end.cancel_all(tx, log, caller.principal):
            turn_end.move_on(tx, log, turn_id)
        return bool(turn_id)

    return writer.run(change, session.id)
