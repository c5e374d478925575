"""Queues and runs the job that indexes a collection. Each step is safe to repeat."""

import logging
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agentserve import jobs
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.indexing.progress import IndexingError, OutOfTime, Progress, Superseded
from agentserve.knowledge.models import Collection
from agentserve.masking.maskers import mask
from agentserve.providers.types import ModelError
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean

logger = logging.getLogger("agentserve.knowledge")

# A job ends by itself after a minute. This leaves room for a model's download.
_JOB_SECONDS = 900
_FIRST_PAUSE_SECONDS = 15
_LONGEST_PAUSE_SECONDS = 3600


def collections_of(agent: str) -> QuerySet[Collection]:
    return Collection.objects.filter(agent=agent).defer(*Collection.LONG_COLUMNS)


def ensure_indexed(corpus: Corpus, *, retry: bool = False) -> Collection:
    """Return the corpus's collection, with a job on its way unless it is ready.

    After a failure the next try waits for a while, unless `retry` is set or the settings changed.
    """
    now, key = timezone.now(), corpus.knowledge.key
    found = collections_of(corpus.agent).filter(key=key).first()
    if found and found.stage == Collection.Stage.READY:
        return found
    origin = corpus.origin()
    if found and found.due_at > now:
        retry = retry or found.origin["settings"] != origin["settings"]
        if not (found.error and retry):
            return found
    with transaction.atomic():
        new = {"origin": origin, "files": corpus.knowledge.files, "due_at": now}
        found = found or Collection.objects.get_or_create(new, agent=corpus.agent, key=key)[0]
        row = Collection.objects.filter(id=found.id, due_at=found.due_at)
        # Of several nodes that get here at once, one queues the job.
        if (found.error or found.due_at <= now) and row.update(origin=origin, error=""):
            _queue(found)
    found.error = ""
    return found


def index(collection_id: int) -> None:
    if (collection := Collection.objects.filter(id=collection_id).first()) is None:
        return
    try:
        _advance(collection)
    except Superseded:
        pass
    except OutOfTime:
        _queue(collection)
    except (IndexingError, ModelError) as error:
        _fail(collection, str(error))
    except Exception as error:
        logger.exception("Indexing failed", extra={"agent": collection.agent})
        _fail(collection, f"Indexing met an error: {summarise(error)}")


def _advance(collection: Collection) -> None:
    """The stages are imported here, since the server has no use for their libraries."""
    secret_store.refresh()
    corpus, progress = Corpus.of_collection(collection), Progress(collection)
    if collection.stage == Collection.Stage.READING:
        from agentserve.knowledge.indexing.reading import read_all

        read_all(collection, corpus, progress)
    if embedding := progress.row.filter(stage=Collection.Stage.EMBEDDING).first():
        from agentserve.knowledge.indexing.embedding import embed_all

        embed_all(embedding, corpus, progress)


@transaction.atomic
def _queue(collection: Collection) -> None:
    due_at = timezone.now() + timedelta(seconds=_JOB_SECONDS)
    Collection.objects.filter(id=collection.id).update(due_at=due_at)
    jobs.enqueue(index, collection.id, timeout=_JOB_SECONDS, agent=collection.agent)


def _fail(collection: Collection, cause: str) -> None:
    agent, cause = collection.agent, mask(clean(cause))
    logger.warning("%s: indexing has stopped. %s", agent, cause, extra={"agent": agent})
    pause = min(_FIRST_PAUSE_SECONDS * 2**collection.failures, _LONGEST_PAUSE_SECONDS)
    Collection.objects.filter(id=collection.id).update(
        error=cause,
        failures=collection.failures + 1,
        due_at=timezone.now() + timedelta(seconds=pause),
    )
