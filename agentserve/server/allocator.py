"""Has glibc give memory back to the system once it is free. Elsewhere this does nothing."""

import asyncio
import ctypes
import sys
from collections.abc import Callable

from agentserve.polling import until_next_poll

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_SECONDS = 10


def release_large_blocks() -> None:
    """Left alone, it raises its threshold to 32 MB, and each thread keeps the most that it used."""
    mallopt = _from_glibc("mallopt")
    mallopt(_M_MMAP_THRESHOLD, 2**20)
    # Fixing one fixes the other, whose default would trim the heap after each socket read.
    mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)


async def release_gaps() -> None:
    """Each socket read takes a large block and keeps a little, so the heap fills with gaps."""
    malloc_trim = _from_glibc("malloc_trim")
    while True:
        await asyncio.sleep(until_next_poll(_TRIM_SECONDS))
        malloc_trim(0)


def _from_glibc(name: str) -> Callable[..., object]:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return getattr(library, name, lambda *_: 0)
