"""Keeps a long run of writes from holding up the server's turns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


def pause_since(began: float) -> None:
    """Rest for as long as a write took, because SQLite's write lock has no queue."""
    time.sleep(time.monotonic() - began)


@contextmanager
def pause_after() -> Iterator[None]:
    """For a block that makes its own transactions."""
    began = time.monotonic()
    yield
    pause_since(began)


@contextmanager
def short_write() -> Iterator[None]:
    """One transaction, and on SQLite a pause for as long as it held the lock."""
    with transaction.atomic():
        began = time.monotonic()
        yield
    if connection.vendor == "sqlite":
        pause_since(began)
