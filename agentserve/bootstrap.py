"""Sets Django up on the state root and brings the database up to date."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import django
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection
from filelock import FileLock

from agentserve import state, tables
from agentserve.config import StartError

_MIGRATION_LOCK = 0x6167656E74
_LOCK_RETRY_SECONDS = 0.1
# httpx, unfold and DRF import these if they can, for features that the server has no use for.
_UNUSED = ("httpx._main", "django.contrib.postgres", "requests")


@cache
def prepare() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentserve.settings"
    state.create()
    try:
        with _left_out():
            django.setup()
    except ImproperlyConfigured as error:
        raise StartError(f"{error}. PostgreSQL needs agentserve's `postgres` extra.") from None
    try:
        with _only_migrator():
            tables.update()
    except DatabaseError as error:
        raise StartError(f"Cannot open the database: {error}") from None
    finally:
        connection.close()


@contextmanager
def _left_out() -> Iterator[None]:
    """Save a sixth of the time to start. Afterwards an agent's code can import them as usual."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextmanager
def _only_migrator() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with _advisory_lock():
            yield
    else:
        with FileLock(state.create() / "migrate.lock"):
            yield


@contextmanager
def _advisory_lock() -> Iterator[None]:
    """Hold a transaction's lock, since behind a pooler a session outlives its client.

    Migrations commit as they go, so the transaction has a connection of its own. A node waits
    between transactions, or those that wait could take all of the pooler's connections.
    """
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        while True:
            cursor.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            if cursor.fetchone()[0]:
                break
            cursor.execute("ROLLBACK")
            time.sleep(_LOCK_RETRY_SECONDS)
        yield
