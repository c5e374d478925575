"""Ranks passages by BM25, on SQLite's FTS5 or on PostgreSQL's text search."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from django.db import connection, transaction

from agentserve.knowledge.models import PLACE_BITS, passage_range

# About how many passages a search scores. It is what keeps a large collection quick.
MOST_SCORED = 5000

_MOST_WORDS = 32
_MOST_PAIRED = 8
# Words of one question occur together more often than chance would have it.
_TOGETHER = 2

_SQLITE = f"""
    SELECT rowid FROM knowledge_words
    WHERE knowledge_words MATCH %s
      AND +rowid IN (SELECT rowid FROM knowledge_words WHERE knowledge_words MATCH %s)
      AND rowid >> {PLACE_BITS} IN (SELECT value FROM json_each(%s))
    ORDER BY bm25(knowledge_words), rowid LIMIT %s
"""
# ts_rank ignores how rare a word is, so this is BM25 with FTS5's constants, k1 1.2 and b 0.75.
_POSTGRES = f"""
    SELECT id FROM knowledge_words
    WHERE words @@ %(wanted)s::tsquery AND id >> {PLACE_BITS} = ANY(%(documents)s::bigint[])
    ORDER BY (
        SELECT sum(
            (%(weights)s::float8[])[array_position(%(words)s::text[], lexeme)]
            * cardinality(positions)
            / (cardinality(positions) + 0.3::float8 + length * %(per_word)s::float8)
        )
        FROM unnest(ts_filter(setweight(words, 'A', %(words)s::text[]), '{{a}}'))
    ) DESC, id LIMIT %(limit)s
"""


@dataclass(frozen=True)
class Statistics:
    passages: int
    words: int
    vocabulary: Mapping[str, int]

    def having(self, word: str) -> int:
        """How many passages have the word. The rarest words are not listed."""
        return self.vocabulary.get(word, 1)

    def weight(self, word: str) -> float:
        having = self.having(word)
        return math.log(1 + max(self.passages - having + 0.5, 0.5) / (having + 0.5))


def add(passages: Mapping[int, Sequence[str]]) -> None:
    """Index the words of passages, by their ids. Doing so twice does no harm."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(
                "INSERT OR REPLACE INTO knowledge_words (rowid, words) VALUES (%s, %s)",
                [(passage, " ".join(words)) for passage, words in passages.items()],
            )
        else:
            cursor.executemany(
                "INSERT INTO knowledge_words VALUES (%s, %s, %s::tsvector) ON CONFLICT DO NOTHING",
                [(passage, len(words), _tsvector(words)) for passage, words in passages.items()],
            )


def remove(document_id: int) -> None:
    column = "rowid" if connection.vendor == "sqlite" else "id"
    with connection.cursor() as cursor:
        cursor.execute(
            f"DELETE FROM knowledge_words WHERE {column} BETWEEN %s AND %s",
            passage_range(document_id),
        )


def rank(words: list[str], documents: Sequence[int], known: Statistics, limit: int) -> list[int]:
    """Return the ids of the best passages of these documents."""
    if not (words := sorted(words, key=known.having)[:_MOST_WORDS]):
        return []
    ranked = _rank_on_sqlite if connection.vendor == "sqlite" else _rank_on_postgres
    likely = _likely_matches(words, known)
    any_word: list[tuple[str, ...]] = [(word,) for word in words]
    found = ranked(words, likely, documents, known, limit)
    if len(found) < limit and likely != any_word:
        return ranked(words, any_word, documents, known, limit)
    return found


def _likely_matches(words: list[str], known: Statistics) -> list[tuple[str, ...]]:
    """Only passages with all the words of a group are scored: a rare word, or two common ones."""
    groups: list[tuple[str, ...]] = []
    expected = 0.0
    for word in words:
        if expected + known.having(word) > MOST_SCORED:
            break
        groups.append((word,))
        expected += known.having(word)
    common = words[len(groups) :][:_MOST_PAIRED]

    def matches(pair: tuple[str, str]) -> float:
        return _TOGETHER * known.having(pair[0]) * known.having(pair[1]) / known.passages

    for place, pair in enumerate(sorted(combinations(common, 2), key=matches)):
        if (expected := expected + matches(pair)) > 2 * MOST_SCORED and place:
            break
        groups.append(pair)
    return groups or [tuple(words)]


def _rank_on_sqlite(
    words: list[str],
    groups: list[tuple[str, ...]],
    documents: Sequence[int],
    known: Statistics,
    limit: int,
) -> list[int]:
    # A word has only letters and digits, so nothing in it can end its quotes.
    scored = " OR ".join(f'"{word}"' for word in words)
    wanted = " OR ".join("(" + " AND ".join(f'"{w}"' for w in group) + ")" for group in groups)
    with connection.cursor() as cursor:
        cursor.execute(_SQLITE, [scored, wanted, json.dumps(documents), limit])
        return [row[0] for row in cursor.fetchall()]


def _rank_on_postgres(
    words: list[str],
    groups: list[tuple[str, ...]],
    documents: Sequence[int],
    known: Statistics,
    limit: int,
) -> list[int]:
    values = {
        "wanted": " | ".join(" & ".join(f"'{word}'" for word in group) for group in groups),
        "documents": array_literal(documents),
        "words": words,
        "weights": [known.weight(word) for word in words],
        "per_word": 0.9 * known.passages / max(known.words, 1),
        "limit": limit,
    }
    with transaction.atomic(), connection.cursor() as cursor:
        # The planner misjudges a text search, and compiling takes longer than the query.
        cursor.execute("SET LOCAL jit = off; SET LOCAL enable_seqscan = off")
        cursor.execute(_POSTGRES, values)  # type: ignore[arg-type]
        return [row[0] for row in cursor.fetchall()]


def array_literal(numbers: Sequence[int]) -> str:
    """The driver takes far longer over a list of thousands."""
    return "{" + ",".join(map(str, numbers)) + "}"


def _tsvector(words: Sequence[str]) -> str:
    return " ".join(f"'{word}':{place}" for place, word in enumerate(words, 1))
