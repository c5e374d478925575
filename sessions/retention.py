"""Erases what is older than `AGENTSERVE_RETENTION_DAYS`. It runs as a job, outside the server."""

import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.contrib.sessions.backends.db import SessionStore
from django_q.models import Task

from agentserve import jobs
from agentserve.config import get_config
from agentserve.jobs.schedules import Recurring
from agentserve.jobs.write_pause import pause_after
from agentserve.web.errors import Refusal
from sessions import signals
from sessions.actions.delete import erase
from sessions.models import Approval, Session, Turn, TurnRate
from sessions.workspaces import folders

logger = logging.getLogger("agentserve.retention")

_BATCH = 100


def recurring() -> Recurring:
    """Hourly, or as often as a shorter age needs."""
    days = get_config().retention_days
    return {erase_expired: min(60, math.ceil(days * 24 * 60)) if days else None}


def erase_expired() -> None:
    """Erase one batch of sessions. The next is a job of its own, so that others get a turn."""
    days = get_config().retention_days
    if days is None:  # It was unset after this job was queued.
        return
    cutoff = datetime.now(UTC) - timedelta(days=days)
    # A subagent's session goes with its parent's.
    idle = Session.objects.filter(
        Session.AT_REST, parent=None, queued=0, updated_at__lte=cutoff
    ).exclude(turns__state=Turn.State.CALLING)
    idle = idle.exclude(id__in=Approval.objects.filter(decision="").values("session_id"))
    for _, needed in signals.sparing.send(Session, cutoff=cutoff):
        idle = idle.exclude(needed)
    batch = list(idle.order_by("id").values_list("id", flat=True)[:_BATCH])
    if erased := sum(_erase(session_id, cutoff) for session_id in batch):
        logger.info("Erased %s sessions that were idle for over %g days", erased, days)
    if len(batch) == _BATCH:
        jobs.enqueue(erase_expired)
        return
    _erase_orphaned_workspaces(cutoff)
    signals.expiring.send(Session, cutoff=cutoff)
    for trace in _traces().glob("*"):
        with suppress(FileNotFoundError):
            if trace.is_file() and trace.stat().st_mtime < cutoff.timestamp():
                trace.unlink()
    TurnRate.objects.filter(began__lt=min(cutoff.timestamp(), time.time() - 60)).delete()
    Task.objects.filter(stopped__lt=cutoff).delete()
    SessionStore.clear_expired()


@pause_after()
def _erase(session_id: str, cutoff: datetime) -> bool:
    try:
        erased = erase(session_id, unless_changed_after=cutoff)
    except Refusal:  # Someone else erased it first.
        return False
    if erased:
        (_traces() / f"{session_id}.ndjson").unlink(missing_ok=True)
    return erased


def _erase_orphaned_workspaces(cutoff: datetime) -> None:
    """A crash can leave a folder without a session. So can a session that is just being made."""
    for folder in (get_config().state / "workspaces").glob("*/*"):
        with suppress(FileNotFoundError):
            # A fork's copy has the modification time of its source, but not its ctime.
            old = folder.lstat().st_ctime < cutoff.timestamp()
            # A copy for a call that waits has the call's id after its session's.
            session_id = folder.name.partition(".")[0]
            if old and not Session.objects.filter(id=session_id).exists():
                folders.remove_workspace(folder.parent.name, folder.name)


def _traces() -> Path:
    return get_config().state / "traces"
