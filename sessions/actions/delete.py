"""Erases a session with its events, workspace and subagents."""

from datetime import datetime

from agentserve.access import audit
from agentserve.access.callers import Caller
from sessions.attachments import cleanup
from sessions.lifecycle import subagents, turn_end
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.models import Session
from sessions.ownership import require_use
from sessions.workspaces import folders


def delete(caller: Caller, session: Session) -> bool:
    require_use(caller, session, "delete_any")
    return erase(session.id, by=caller.principal)


def erase(session_id: str, *, by: str = "", unless_changed_after: datetime | None = None) -> bool:
    """The server's own clean-up has no caller to check. Return whether the session was erased."""

    def change(tx: Transaction) -> str | None:
        log = tx.open(session_id)
        if unless_changed_after and (
            log.fresh
            or Session.objects.filter(id=session_id, updated_at__gt=unless_changed_after).exists()
        ):
            return None
        # A parent must not be left waiting for it.
        if log.parent_id and (turn_id := turn_end.interrupt(tx, log, None)):
            turn_end.move_on(tx, log, turn_id)
        subagents.erase(tx, log)
        if by:  # The title is left out, because it quotes what has just been deleted.
            audit.record(by, "session.delete", log.agent, session=log.id)
        return log.agent

    folders.require_shared()  # Otherwise the session's files would outlive it.
    if agent := writer.run(change, session_id):
        folders.remove_workspaces(session_id)
        cleanup.try_to_remove_unused()
    return bool(agent)
