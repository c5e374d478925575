"""Stores passages' vectors, and finds the nearest by comparing all of them in memory."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentserve.knowledge.models import PLACE_BITS, VectorBlock

Vectors = NDArray[np.float32]

_STORED = np.dtype("<f2")
_MOST_CACHED_BYTES = 2**30
_DOCUMENTS_A_QUERY = 100


@dataclass(frozen=True)
class _Matrix:
    passages: NDArray[np.int64]
    vectors: Vectors


_cached: OrderedDict[int, _Matrix] = OrderedDict()
_caching = threading.Lock()


def block(model: str, first_passage: int, vectors: Vectors) -> VectorBlock:
    return VectorBlock(
        document_id=first_passage >> PLACE_BITS,
        model=model,
        first_passage=first_passage,
        count=len(vectors),
        data=vectors.astype(_STORED).tobytes(),
    )


def stored(model: str, documents: Sequence[int]) -> Iterator[tuple[int, Vectors]]:
    """Yield each block's first passage and its vectors."""
    for at in range(0, len(documents), _DOCUMENTS_A_QUERY):
        rows = VectorBlock.objects.filter(document_id__in=documents[at : at + _DOCUMENTS_A_QUERY])
        for key, first, count, data in rows.values_list("model", "first_passage", "count", "data"):
            if key == model:  # In the query, this would have SQLite choose the wrong index.
                yield first, np.frombuffer(data, _STORED).reshape(count, -1).astype(np.float32)


def nearest(
    collection_id: int,
    model: str,
    documents: Sequence[int],
    hidden: Collection[int],
    query: Vectors,
    limit: int,
) -> list[int]:
    """Raises ValueError if the vectors are not all of one length."""
    matrix = _matrix(collection_id, model, documents)
    # einsum uses one core, where BLAS would take them all from the turns.
    scores = np.einsum("ij,j->i", matrix.vectors, query)
    scores[np.isin(matrix.passages >> PLACE_BITS, list(hidden))] = -np.inf
    best = np.argpartition(-scores, min(limit, len(scores)) - 1)[:limit]
    best = best[np.lexsort((matrix.passages[best], -scores[best]))]
    return [int(matrix.passages[at]) for at in best if scores[at] > -np.inf]


def _matrix(collection_id: int, model: str, documents: Sequence[int]) -> _Matrix:
    with _caching:
        if collection_id not in _cached:
            blocks = list(stored(model, documents))
            passages = [np.arange(first, first + len(vectors)) for first, vectors in blocks]
            _cached[collection_id] = _Matrix(
                np.concatenate(passages), np.concatenate([vectors for _, vectors in blocks])
            )
        _cached.move_to_end(collection_id)
        while len(_cached) > 1 and _cached_bytes() > _MOST_CACHED_BYTES:
            _cached.popitem(last=False)
        return _cached[collection_id]


def _cached_bytes() -> int:
    return sum(each.vectors.nbytes for each in _cached.values())
