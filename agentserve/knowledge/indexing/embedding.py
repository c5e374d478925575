"""The second stage: gives each passage that lacks one a vector."""

import asyncio
from collections.abc import Iterator

from agentserve.jobs.write_pause import short_write
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.engines import pgvector, vectors
from agentserve.knowledge.indexing.passages import with_context
from agentserve.knowledge.indexing.progress import Progress
from agentserve.knowledge.models import Collection, Document, Passage, VectorBlock, passage_range
from agentserve.providers import embeddings

# A request holds fewer than twice this many, which is within every provider's limits.
_BLOCK = 16


def embed_all(collection: Collection, corpus: Corpus, progress: Progress) -> None:
    key, wanted = corpus.knowledge.settings.embedding_key, set(collection.documents)
    sizes = Document.objects.filter(agent=corpus.agent).values_list("id", "passage_count")
    counts = {document: count for document, count in sizes if document in wanted}
    stored = VectorBlock.objects.filter(model=key, document__agent=corpus.agent)
    done = set(stored.values_list("first_passage", flat=True))
    missing = [block for block in _blocks(counts) if block.start not in done]
    progress.begin(collection.passages - sum(map(len, missing)), collection.passages)
    batch: list[range] = []
    for block in missing:
        batch.append(block)
        if (size := sum(map(len, batch))) >= _BLOCK or block is missing[-1]:
            _embed(corpus, batch)
            progress.advance(size)
            batch = []
    if in_pgvector := pgvector.is_installed():
        _copy_to_pgvector(key, counts, progress)
    progress.save(stage=Collection.Stage.READY, in_pgvector=in_pgvector, error="")


def _blocks(counts: dict[int, int]) -> Iterator[range]:
    for document, count in sorted(counts.items()):
        first = passage_range(document)[0]
        for at in range(0, count, _BLOCK):
            yield range(first + at, first + min(at + _BLOCK, count))


def _embed(corpus: Corpus, blocks: list[range]) -> None:
    settings = corpus.knowledge.settings
    assert settings.embedding
    rows = Passage.objects.filter(id__in=[each for block in blocks for each in block])
    parts = rows.order_by("id").values_list("document__title", "section", "text")
    texts = [with_context(*each) for each in parts]
    left = asyncio.run(embeddings.embed(settings.embedding, corpus.env, texts))
    made = []
    for block in blocks:
        made.append(vectors.block(settings.embedding_key, block.start, left[: len(block)]))
        left = left[len(block) :]
    with short_write():
        VectorBlock.objects.bulk_create(made, ignore_conflicts=True)


def _copy_to_pgvector(key: str, counts: dict[int, int], progress: Progress) -> None:
    pgvector.create_table()
    copied = pgvector.counts(key)
    for document, count in counts.items():
        if copied.get(document) != count:
            for first, block in vectors.stored(key, [document]):
                pgvector.add(key, first, block.astype(float).round(5).tolist())
            progress.advance(0)
