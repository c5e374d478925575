"""Runs the few statements that every request and turn needs, for less than Django's cursor takes.

They use Django's connection and transaction, and raise its errors. PostgreSQL takes longer to plan
such a statement than to run it, so there each is prepared, unless a pooler stands in between.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections

from agentserve import pgbouncer

Row = tuple[Any, ...]

# A longer statement stores many rows, and seldom comes twice in the same size.
_MOST_PREPARED_VALUES = 80
# A plan that was made for a small table is slow for a large one, and PostgreSQL would keep it.
_PLAN_SECONDS = 5
_ROWS_PER_STATEMENT = 100


@dataclass(slots=True)
class _Backend:
    is_pooled: bool
    plans_since: float


_backends: WeakKeyDictionary[Any, _Backend] = WeakKeyDictionary()


class Statements:
    """Runs statements on this thread's connection, for as long as that stays open."""

    def __init__(self) -> None:
        database = connections[DEFAULT_DB_ALIAS]
        database.close_if_health_check_failed()
        database.ensure_connection()
        self.postgres = database.vendor == "postgresql"
        self._connection, self._as_django_errors = (
            database.connection,
            database.wrap_database_errors,
        )

    def run(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        """Return the rows, if any. `%s` stands for a value, and no other `%` may be in `sql`."""
        with self._as_django_errors:
            if self.postgres:
                return _run_on_postgres(self._connection, sql, values)
            values = [_as_text(each) if type(each) is datetime else each for each in values]
            rows: list[Row] = self._connection.execute(sql.replace("%s", "?"), values).fetchall()
            return rows

    def is_pooled(self) -> bool:
        with self._as_django_errors:
            return self.postgres and _backend_of(self._connection).is_pooled


def query(sql: str, *values: Any) -> list[Row]:
    return Statements().run(sql, values)


def as_values(rows: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Yield VALUES clauses of a size that both databases take, each with its parameters."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        every = ", ".join([f"({slots(chunk[0])})"] * len(chunk))
        yield f"VALUES {every}", [value for row in chunk for value in row]


def slots(values: Sequence[object]) -> str:
    return ", ".join(["%s"] * len(values))


def padded(values: list[str]) -> list[str]:
    """Lengthen an IN list to a power of two, as a connection keeps a statement of each length."""
    length = 1 << (len(values) - 1).bit_length()
    return [*values, *values[-1:] * (length - len(values))]


def _run_on_postgres(connection: Any, sql: str, values: Sequence[Any]) -> list[Row]:
    from psycopg import RawCursor

    backend, cursor = _backend_of(connection), RawCursor(connection)
    if not backend.is_pooled and len(values) <= _MOST_PREPARED_VALUES:
        if (now := time.monotonic()) - backend.plans_since > _PLAN_SECONDS:
            cursor.execute(b"DISCARD PLANS")
            backend.plans_since = now
        connection.prepare_threshold = 1
    try:
        cursor.execute(_numbered(sql), values)
    finally:
        # Else psycopg would also keep the text of Django's statements, which has their values.
        connection.prepare_threshold = None
    return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def _backend_of(connection: Any) -> _Backend:
    if (known := _backends.get(connection)) is None:
        known = _backends[connection] = _Backend(pgbouncer.is_pooled(connection), time.monotonic())
    return known


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("%s")
    return "".join([first, *(f"${number}{text}" for number, text in enumerate(rest, 1))]).encode()


@lru_cache(maxsize=16)
def _as_text(moment: datetime) -> str:
    """SQLite has no times. Events that were appended together share theirs."""
    return str(moment.astimezone(UTC).replace(tzinfo=None))
