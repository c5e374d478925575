"""Sets Django up on the state root and brings the database up to date."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from agentserve import state
from agentserve.config import StartError

_MIGRATION_LOCK = 0x6167656E74
_LOCK_RETRY_SECONDS = 0.1

# Off in a worker that starts beside running ones, which may be of an older release.
may_migrate = True


@cache
def prepare() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentserve.settings"
    state.create()
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise StartError(f"{error}. PostgreSQL needs agentserve's `postgres` extra.") from None
    try:
        with _only_migrator():
            _migrate()
    except DatabaseError as error:
        raise StartError(f"Cannot open the database: {error}") from None
    finally:
        connection.close()


def _migrate() -> None:
    """`migrate` writes even when it has nothing to apply, and every local command starts here."""
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if not may_migrate:
            raise StartError(
                "The installed release changes the database, which the running workers still use. "
                "Make a backup, stop the server, and start it again."
            )
        call_command("migrate", verbosity=0, skip_checks=True)
        gc.collect()  # It leaves thousands of classes, which a server would keep for good.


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
