"""Has glibc give the memory of an upload or a document back to the system once it is free."""

import ctypes
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def release_large_blocks() -> None:
    """Left alone, it raises its threshold to 32 MB, and each thread keeps the most that it used."""
    if sys.platform == "linux":
        mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)  # musl has none.
        mallopt(_M_MMAP_THRESHOLD, 2**20)
        # Fixing one fixes the other, whose default would trim the heap after each socket read.
        mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)
