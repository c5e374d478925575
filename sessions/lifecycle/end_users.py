"""Keeps a row for each end user who has sent a message. It runs in the writer."""

from datetime import UTC, datetime

from agentserve.sdk.principals import is_end_user
from agentserve.web.sql import as_values
from sessions.log.transaction import Log, Transaction
from sessions.message import Message


def note_sender(tx: Transaction, log: Log, message: Message) -> None:
    """A message with no name leaves the one that is known."""
    if is_end_user(message.sender) and not log.eval:
        tx.gather(_store, (log.agent, message.sender, (message.user and message.user.name) or ""))


def _store(tx: Transaction, senders: list[tuple[str, str, str]]) -> None:
    """The rows are sorted, so that two nodes' batches cannot wait for each other."""
    now, names = datetime.now(UTC), dict[tuple[str, str], str]()
    for agent, principal, name in senders:
        names[agent, principal] = name or names.get((agent, principal), "")
    for values, flat in as_values([(*user, names[user], now, now) for user in sorted(names)]):
        tx.execute(
            "INSERT INTO deployments_enduser (agent, principal, name, created_at, last_seen_at) "
            f"{values} ON CONFLICT (agent, principal) DO UPDATE SET "
            "last_seen_at = excluded.last_seen_at, "
            "name = COALESCE(NULLIF(excluded.name, ''), deployments_enduser.name)",
            *flat,
        )
