"""A lock that holds across tasks, processes and the nodes that share a state root."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

_LOCK_POLL_SECONDS = 0.05


@asynccontextmanager
async def file_lock(path: Path) -> AsyncIterator[None]:
    """Keep other tasks, processes and nodes out. A lock ends with its process."""
    while (descriptor := _try_to_lock(path)) is None:  # noqa: ASYNC110 (other processes hold it)
        await asyncio.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        # Every session has a lock, and none may leave a file behind.
        with suppress(OSError):
            path.unlink()  # noqa: ASYNC240 (no other task may run before the lock is let go)
        os.close(descriptor)


def _try_to_lock(path: Path) -> int | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held, suppress(BlockingIOError, FileNotFoundError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        held.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have removed the file between the opening and the lock.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            held.pop_all()
            return descriptor
    return None
