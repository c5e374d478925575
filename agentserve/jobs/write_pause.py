"""Keeps a long run of writes from holding up the server's turns."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_after() -> Iterator[None]:
    """Rest for as long as the block took, because SQLite's write lock has no queue."""
    began = time.monotonic()
    yield
    time.sleep(time.monotonic() - began)
