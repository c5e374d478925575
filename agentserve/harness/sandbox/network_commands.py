"""Counts this process's running commands that have network, and so could call the server."""

from collections.abc import Iterator
from contextlib import contextmanager

_count = 0


def any_running() -> bool:
    return _count > 0


@contextmanager
def running(has_network: bool) -> Iterator[None]:
    global _count
    _count += has_network
    try:
        yield
    finally:
        _count -= has_network
