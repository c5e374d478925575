"""Tells whether a pooler, such as PgBouncer, stands between a connection and PostgreSQL."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psycopg import Connection

_PROBES = 20


def is_pooled(connection: "Connection[Any]") -> bool:
    """A pooler reports a made-up process id, which differs from the backend's."""
    return connection.info.backend_pid != _process(connection)


def shares_sessions(one: "Connection[Any]", other: "Connection[Any]") -> bool:
    """Whether two connections in autocommit are pooled by transaction, and not by session."""
    first, second = ({_process(each) for _ in range(_PROBES)} for each in (one, other))
    return len(first) > 1 or len(second) > 1 or first == second


def _process(connection: "Connection[Any]") -> int:
    [(process,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
    return int(process)
