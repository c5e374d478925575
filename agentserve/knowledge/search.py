"""One search: waits for the index, ranks by keywords and by meaning, and merges the rankings."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from django.db import DataError

from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.engines import keywords, pgvector
from agentserve.knowledge.indexing.job import ensure_indexed
from agentserve.knowledge.indexing.passages import with_context
from agentserve.knowledge.models import Collection, Passage
from agentserve.knowledge.scope import Scope, earlier_collection, scope_of
from agentserve.providers import embeddings
from agentserve.providers.types import ModelError
from agentserve.text.words import query_words
from agentserve.tool_errors import ToolError
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.knowledge")

WAIT_SECONDS = 30

_SHORT_WAIT_SECONDS = 10
_POLL_SECONDS = 0.2
_MODEL_SECONDS = 20
_MERGED = 100
_RERANKED = 20
# The usual constant of reciprocal rank fusion.
_RANK_OFFSET = 60

Result = list[dict[str, Any]] | dict[str, Any]
OnProgress = Callable[[str], Awaitable[None]]


async def search(
    corpus: Corpus,
    query: str,
    limit: int,
    on_progress: OnProgress | None = None,
    wait_seconds: float = WAIT_SECONDS,
) -> Result:
    """Return what the model gets: the passages, with a note if the search was less than whole."""
    if not query.strip():
        raise ToolError("Give the words to search for.")
    collection = await _indexed(corpus, on_progress, wait_seconds)
    settings, notes = corpus.knowledge.settings, []
    scope = await in_pool(scope_of, corpus, collection)
    if scope is None:
        raise ToolError(f"The documents cannot be searched yet. {_state(collection)}")
    words = query_words(query, settings.language)
    by_words = asyncio.create_task(
        in_pool(keywords.rank, words, scope.shown, scope.statistics, _MERGED)
    )
    by_meaning: list[int] = []
    if collection.stage == Collection.Stage.READING:
        notes.append(f"Some new or changed documents were not searched. {_state(collection)}")
    elif collection.stage == Collection.Stage.EMBEDDING:
        notes.append(f"Only exact words were matched, not meanings. {_state(collection)}")
    elif settings.embedding and scope.shown:
        try:
            by_meaning = await _by_meaning(corpus, collection, scope, query)
        except (ModelError, TimeoutError) as error:
            notes.append(f"Only exact words were matched, not meanings. {_told(corpus, error)}")
    best = _merged([await by_words, by_meaning])
    del best[max(limit, _RERANKED) if settings.reranker else limit :]
    passages = await in_pool(_passages, best)
    best = [each for each in best if each in passages]
    if settings.reranker and len(best) > 1:
        try:
            best[:_RERANKED] = await _reranked(corpus, query, best[:_RERANKED], passages)
        except (ModelError, TimeoutError) as error:
            notes.append(f"The passages were not reranked. {_told(corpus, error)}")
    found = [passages[each] for each in best[:limit]]
    return {"note": " ".join(notes), "passages": found} if notes else found


async def _indexed(corpus: Corpus, on_progress: OnProgress | None, seconds: float) -> Collection:
    """Wait for the index: briefly if there is something to search meanwhile."""
    began, told = time.monotonic(), False
    while (collection := await in_pool(ensure_indexed, corpus)).stage != Collection.Stage.READY:
        waited = time.monotonic() - began
        if collection.error or waited >= seconds:
            break
        if waited >= _SHORT_WAIT_SECONDS and (
            collection.stage == Collection.Stage.EMBEDDING
            or await in_pool(earlier_collection, collection) is not None
        ):
            break
        if on_progress and not told:
            await on_progress(_state(collection))
            told = True
        await asyncio.sleep(_POLL_SECONDS)
    return collection


def _state(collection: Collection) -> str:
    if collection.error:
        return f"Indexing has stopped: {collection.error}"
    return f"Indexing is under way ({collection.progress})."


def _told(corpus: Corpus, error: Exception) -> str:
    cause = str(error) or f"The model took more than {_MODEL_SECONDS} seconds."
    agent = corpus.agent
    logger.warning("%s: a search's model failed. %s", agent, cause, extra={"agent": agent})
    return cause


async def _by_meaning(
    corpus: Corpus, collection: Collection, scope: Scope, query: str
) -> list[int]:
    from agentserve.knowledge.engines import vectors

    model, key = corpus.knowledge.settings.embedding, corpus.knowledge.settings.embedding_key
    assert model
    async with asyncio.timeout(_MODEL_SECONDS):
        [vector] = await embeddings.embed(model, corpus.env, [query])
    try:
        if collection.in_pgvector:
            return await in_pool(pgvector.nearest, key, scope.shown, vector.tolist(), _MERGED)
        return await in_pool(
            vectors.nearest, collection.id, key, scope.documents, scope.hidden, vector, _MERGED
        )
    except (ValueError, DataError):
        said = f"{model.id} now gives vectors of another length than those in the index."
        raise ModelError("model_error", said) from None


async def _reranked(
    corpus: Corpus, query: str, best: list[int], passages: dict[int, dict[str, Any]]
) -> list[int]:
    """A small reranker errs too, so its order is merged with the first and does not replace it."""
    model, shown = corpus.knowledge.settings.reranker, [passages[each] for each in best]
    assert model
    texts = [with_context(each["title"], each.get("section", ""), each["text"]) for each in shown]
    async with asyncio.timeout(_MODEL_SECONDS):
        scores = dict(zip(best, await embeddings.rerank(model, query, texts), strict=True))
    return _merged([sorted(best, key=lambda each: -scores[each]), best])


def _merged(rankings: Sequence[Sequence[int]]) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, passage in enumerate(ranking, 1):
            scores[passage] += 1 / (_RANK_OFFSET + rank)
    return sorted(scores, key=lambda passage: -scores[passage])


def _passages(ids: list[int]) -> dict[int, dict[str, Any]]:
    columns = ("id", "document__source", "document__title", "section", "page", "text")
    rows, found = Passage.objects.filter(id__in=ids).values_list(*columns), {}
    for passage, source, title, section, page, text in rows:
        place = {name: value for name, value in (("section", section), ("page", page)) if value}
        found[passage] = {"source": source, "title": title, **place, "text": text}
    return found
