"""Keeps a row for each end user who has sent a message. It runs in the writer."""

from datetime import UTC, datetime

from agentserve.sdk.principals import is_end_user
from sessions.log.transaction import Log, Transaction
from sessions.message import Message


def note_sender(tx: Transaction, log: Log, message: Message) -> None:
    """A message with no name leaves the one that is known."""
    if log.eval or not is_end_user(message.sender):
        return
    now = datetime.now(UTC)
    tx.execute(
        "INSERT INTO deployments_enduser (agent, principal, name, created_at, last_seen_at) "
        "VALUES (%s, %s, %s, %s, %s) ON CONFLICT (agent, principal) DO UPDATE SET "
        "last_seen_at = excluded.last_seen_at, "
        "name = COALESCE(NULLIF(excluded.name, ''), deployments_enduser.name)",
        log.agent,
        message.sender,
        (message.user and message.user.name) or "",
        now,
        now,
    )
