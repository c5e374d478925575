"""Bounds the files that a process holds for model requests, each of which takes several copies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentserve.config import get_config

# A photo is about this large once it is resized, and it must not wait behind documents.
_NEVER_WAITS_BYTES = 2**20


class MemoryBudget:
    def __init__(self) -> None:
        self._held = 0
        self._next_in_line = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        """Large requests go in the order in which they came."""
        if size <= _NEVER_WAITS_BYTES:
            yield
            return
        async with self._next_in_line:
            while self._held and self._held + size > get_config().max_node_file_bytes:
                self._freed.clear()
                await self._freed.wait()
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._freed.set()
