"""Writes the files that came with a turn's message, before the turn or a command needs them."""

import asyncio
import logging
from functools import partial

from agentserve.config import get_config
from agentserve.harness.workspace.file_lock import file_lock
from agentserve.web.errors import Refusal
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import LostClaim
from sessions.turns.journal import Journal, retry_on_outage
from sessions.workspaces import attached_files, folders, message_files

logger = logging.getLogger("agentserve.turns")


async def write_message_files(journal: Journal) -> Refusal | None:
    """Return why files could not be written, if so. They are dropped, or no turn could follow."""
    refusal = None
    for row_id in await retry_on_outage(message_files.due, journal.claim.log):
        # A stop cannot end the thread that writes, so the lock has to outlast this turn's task.
        refusal = await asyncio.shield(_write(journal.claim, row_id)) or refusal
        await journal.commit(partial(message_files.forget, row_id))
    return refusal


async def copy_attachments(journal: Journal) -> None:
    """Before a command runs. If it fails, the command runs all the same and finds no copy."""
    if not journal.history.had_files:
        return
    try:
        await retry_on_outage(attached_files.copy_missing, journal.claim.project, journal.claim.log)
    except Exception:  # Each storage has errors of its own.
        logger.exception("Attachments could not be copied to the workspace")


async def _write(claim: Claim, row_id: int) -> Refusal | None:
    folders.require_shared()
    async with file_lock(get_config().state / "cache" / "locks" / f"{claim.log.top_id}.lock"):
        try:
            await retry_on_outage(message_files.write, claim.log.id, claim.token, row_id)
        except Refusal as refusal:
            return refusal
        except LostClaim:
            pass  # The turn's next commit raises it, and its task may be gone by now.
    return None
