"""Has PostgreSQL end any transaction in which this node freezes, and not only the writer's.

A search locks sessions, and a schedule or a deployment its own rows. Other nodes would wait for
those locks, and with their writers waiting, none of them could run a turn.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.utils import DatabaseErrorWrapper

from agentserve import pgbouncer
from sessions.log.writer import stall_limit_sql

_TIMED_OUT_IN_TRANSACTION = "25P03"


@contextmanager
def on_new_connections() -> Iterator[None]:
    connection_created.connect(_limit)
    try:
        yield
    finally:
        connection_created.disconnect(_limit)


def _limit(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if connection.vendor != "postgresql":
        return
    connection.wrap_database_errors = _Errors(connection)
    with connection.wrap_database_errors:
        # Behind a pooler the setting would go to other clients, and not stay with this one.
        if not pgbouncer.is_pooled(connection.connection):
            connection.connection.execute(stall_limit_sql("SESSION"), prepare=False)


class _Errors(DatabaseErrorWrapper):
    """To a node that wakes, the ended transaction is an outage. Django calls it internal."""

    wrapper: BaseDatabaseWrapper

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if getattr(error, "sqlstate", None) == _TIMED_OUT_IN_TRANSACTION:
            self.wrapper.errors_occurred = True
            raise OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)
