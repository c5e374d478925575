"""Removes the files that no session has: after an erasure, a refusal or a crash."""

import asyncio
import logging
from collections.abc import Collection
from datetime import UTC, datetime

from agentserve import node_health
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from sessions.attachments import storage
from sessions.models import SessionFile, StoredFile

_POLL_SECONDS = 60

logger = logging.getLogger("agentserve.files")


async def poll() -> None:
    """Each node looks at its start, which may follow a crash, and then every minute."""
    while True:
        await in_pool(try_to_remove_unused)
        await asyncio.sleep(_POLL_SECONDS)


def discard(file_ids: Collection[str]) -> None:
    """Remove files whose message was not logged after all."""
    StoredFile.objects.filter(id__in=file_ids).update(check_at=datetime.now(UTC))
    try_to_remove_unused()


def try_to_remove_unused() -> None:
    """For a caller whose own work is done. What fails now is left for the next poll."""
    try:
        if not node_health.lacks_state_root():
            remove_unused()
    except DATABASE_DOWN:
        pass
    except Exception:  # Each storage has errors of its own.
        logger.exception("Unused files could not be removed, and will be tried again")


def remove_unused() -> None:
    """Only a file that is new, or that a session has, can gain a session. So this needs no lock."""
    due = StoredFile.objects.filter(check_at__lte=datetime.now(UTC))
    for file_id, check_at in list(due.values_list("id", "check_at")):
        row = StoredFile.objects.filter(id=file_id)
        if SessionFile.objects.filter(file_id=file_id).exists():
            # An erasure in between has set another time, which must stay.
            row.filter(check_at=check_at).update(check_at=None)
        else:
            storage.remove_bytes(file_id)
            row.delete()
