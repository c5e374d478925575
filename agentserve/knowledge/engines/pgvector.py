"""Finds the nearest vectors inside PostgreSQL, so that no node has to hold them in memory.

The table is a copy of `VectorBlock`, and exists only where the database has the extension.
"""

import json
from collections.abc import Iterable, Sequence

from django.db import connection, transaction

from agentserve.knowledge.engines.keywords import array_literal
from agentserve.knowledge.models import PLACE_BITS, passage_range

_TABLE = """
    CREATE TABLE IF NOT EXISTS knowledge_vectors (
        id bigint, model text, signs varbit NOT NULL, embedding halfvec NOT NULL,
        PRIMARY KEY (id, model)
    )
"""
# The signs alone pick a shortlist, which is then compared exactly. Unlike an HNSW index, this
# takes no time to build, has no limit on dimensions, and loses nothing to the filter.
_NEAREST = f"""
    SELECT id FROM (
        SELECT id FROM knowledge_vectors
        WHERE model = %(model)s AND id >> {PLACE_BITS} = ANY(%(documents)s::bigint[])
        ORDER BY hamming_distance(signs::"bit", (SELECT binary_quantize(%(query)s::halfvec)))
        LIMIT 2000
    ) shortlist JOIN knowledge_vectors USING (id)
    WHERE model = %(model)s
    ORDER BY embedding <#> %(query)s::halfvec, id LIMIT %(limit)s
"""


def is_installed() -> bool:
    """`halfvec` came with pgvector 0.7."""
    return _has("to_regtype('halfvec')")


def create_table() -> None:
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('knowledge_vectors'))")
        cursor.execute(_TABLE)


def counts(model: str) -> dict[int, int]:
    """How many vectors each document has here."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT id >> {PLACE_BITS}, count(*) FROM knowledge_vectors "
            "WHERE model = %s GROUP BY 1",
            [model],
        )
        return dict(cursor.fetchall())


def add(model: str, first_passage: int, vectors: Iterable[Sequence[float]]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO knowledge_vectors SELECT %s + place - 1, %s, "
            "binary_quantize(each::halfvec), each::halfvec "
            "FROM json_array_elements_text(%s::json) WITH ORDINALITY AS given(each, place) "
            "ON CONFLICT DO NOTHING",
            [first_passage, model, json.dumps(vectors)],
        )


def remove(document_id: int, model: str = "") -> None:
    if _has("to_regclass('knowledge_vectors')"):
        with connection.cursor() as cursor:
            cursor.execute(
                "DELETE FROM knowledge_vectors WHERE id BETWEEN %s AND %s AND %s IN ('', model)",
                [*passage_range(document_id), model],
            )


def nearest(model: str, documents: Sequence[int], query: Sequence[float], limit: int) -> list[int]:
    """Raises DataError if the query's length is not that of the vectors."""
    values = {"model": model, "documents": array_literal(documents), "query": json.dumps(query)}
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL jit = off")
        cursor.execute(_NEAREST, {**values, "limit": limit})
        return [row[0] for row in cursor.fetchall()]


def _has(lookup: str) -> bool:
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {lookup} IS NOT NULL")
        return bool(cursor.fetchone()[0])
