"""What each node does about erasures: finishes those that were cut off, and clears what is left."""

import asyncio
import logging
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agentserve import node_health
from agentserve.access.end_users.user_data import Subject, declared
from agentserve.access.models import Erasure
from agentserve.harness.workspace.trees import remove_tree
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.polled_query import PolledQuery
from agentserve.web.pool import in_pool
from sessions.erasure import files, search
from sessions.erasure.erase import LATE_WRITES, Eraser, lease
from sessions.erasure.sqlite_file import Compactor
from sessions.turns.runner import runner

logger = logging.getLogger("agentserve.erasure")

_POLL_SECONDS = 1
_SLICE_SECONDS = 2


async def poll() -> None:
    await asyncio.gather(_forget_histories(), _work())


async def _forget_histories() -> None:
    """Another node's erasure may have taken text that this one's cache still has."""
    seen: list[tuple[Any, ...]] = []
    while True:
        await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        try:
            latest = await in_pool(_last_finished)
        except DATABASE_DOWN:
            continue
        if latest != seen:
            seen = latest
            runner.forget_histories()


async def _work() -> None:
    compactor = Compactor()
    while True:
        await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        try:
            await in_pool(_do_due, compactor)
        except DATABASE_DOWN:
            continue
        except Exception:
            logger.exception("An erasure could not go on, and will be tried again")


def _do_due(compactor: Compactor) -> None:
    if node_health.lacks_state_root() or not _any_due():
        return
    due = list(Erasure.objects.filter(due_at__lte=timezone.now()).order_by("due_at"))
    swept = [erasure for erasure in due if not erasure.principal]
    for erasure in swept:
        _remove_late_writes(erasure)
    needs_compacting = any(not erasure.compacted for erasure in swept)
    if not needs_compacting or compactor.run():
        for erasure in swept:
            _plan_next_sweep(erasure)
    if pending := next((erasure for erasure in due if erasure.principal), None):
        unclaimed = Erasure.objects.filter(pk=pending.pk, due_at__lte=timezone.now())
        if unclaimed.update(due_at=timezone.now() + lease()):
            Eraser(Subject(pending.agent, pending.principal), pending.pk, _SLICE_SECONDS).run()


def _remove_late_writes(erasure: Erasure) -> None:
    """A thread cannot be killed, so a tool may write a file or a log line after its turn's end."""
    for session_id, elsewhere in erasure.recent_sessions.items():
        files.remove(session_id)
        for folder in elsewhere:
            remove_tree(Path(folder))
    for some in search.batches(list(erasure.recent_sessions)):
        for rows in declared():
            if rows.of_sessions and (late := rows.matching(rows.of_sessions(some))).exists():
                erasure.compacted = False
                Erasure.objects.filter(pk=erasure.pk).update(compacted=False)
                late.delete()


def _plan_next_sweep(erasure: Erasure) -> None:
    """The pauses double. An erasure that has begun again meanwhile is left alone."""
    now = timezone.now()
    age = now - (erasure.finished_at or now)
    unchanged = Erasure.objects.filter(pk=erasure.pk, began_at=erasure.began_at)
    if erasure.recent_sessions and age < LATE_WRITES:
        unchanged.update(compacted=True, due_at=now + max(age, timedelta(seconds=_POLL_SECONDS)))
    else:
        unchanged.update(compacted=True, due_at=None, recent_sessions={})


@PolledQuery
def _last_finished(now: datetime) -> QuerySet[Any, Any]:
    finished = Erasure.objects.exclude(finished_at=None)
    return finished.order_by("-finished_at").values("finished_at")[:1]


@PolledQuery
def _any_due(now: datetime) -> QuerySet[Any, Any]:
    return Erasure.objects.filter(due_at__lte=now).order_by().values("pk")[:1]
