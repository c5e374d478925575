"""Has the documents of each agent on this node indexed, as soon as the agent is loaded."""

import asyncio
import logging
import time
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from django.utils import timezone

from agentserve import jobs
from agentserve.catalog import catalog
from agentserve.deployments.models import Draft
from agentserve.knowledge import cleanup, drafts
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.indexing.job import ensure_indexed
from agentserve.knowledge.models import Collection
from agentserve.loader import Project
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.knowledge")

_POLL_SECONDS = 0.5
_UNFINISHED_SECONDS = 5
_SWEEP_SECONDS = 3600


async def poll() -> None:
    due: WeakKeyDictionary[Project, float] = WeakKeyDictionary()
    sweep_at = time.monotonic() + _SWEEP_SECONDS
    while True:
        try:
            await _look(due)
            if time.monotonic() > sweep_at:
                sweep_at = time.monotonic() + _SWEEP_SECONDS
                await in_pool(_sweep)
        except DATABASE_DOWN:
            pass  # The runner reports an outage.
        except Exception:
            logger.exception("The documents could not be queued for indexing")
        await asyncio.sleep(until_next_poll(_POLL_SECONDS))


async def _look(due: WeakKeyDictionary[Project, float]) -> None:
    for project in [each for top in catalog.projects().values() for each in _with_documents(top)]:
        if due.get(project, 0) <= (now := time.monotonic()):
            is_new, due[project] = project not in due, now + _UNFINISHED_SECONDS
            if await in_pool(_keep, Corpus.of_project(project), retry=is_new):
                due[project] = now + _SWEEP_SECONDS


def _with_documents(project: Project) -> Iterator[Project]:
    if project.knowledge:
        yield project
    for below in project.subagents.values():
        yield from _with_documents(below)


def _keep(corpus: Corpus, *, retry: bool = False) -> bool:
    """Return whether the index is ready."""
    collection = ensure_indexed(corpus, retry=retry)
    Collection.objects.filter(id=collection.id).update(used_at=timezone.now())
    return collection.stage == Collection.Stage.READY


def _sweep() -> None:
    for draft in Draft.objects.select_related("deployment"):
        if corpus := drafts.corpus_of(draft):
            _keep(corpus)
    if cleanup.stale().exists():
        jobs.enqueue(cleanup.remove_unused, timeout=_SWEEP_SECONDS)
