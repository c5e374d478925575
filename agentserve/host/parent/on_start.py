"""Runs the `on_start` of an agent's channels in each new process of its host."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from agentserve.host.parent.backoff import Backoff
from agentserve.host.parent.process import HostProcess

Starter = Callable[[], Coroutine[Any, Any, None]]

starting_process: ContextVar[HostProcess | None] = ContextVar("starting_process", default=None)
"""The process that an `on_start` is for."""

# How long calls wait for a replacement's `on_start`, which need never return.
_ON_START_SECONDS = 1


class Starters:
    def __init__(self, backoff: Backoff) -> None:
        self._backoff = backoff
        self._tasks: dict[Starter, set[asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def including(self, starter: Starter, current: HostProcess | None) -> AsyncIterator[None]:
        """Run `starter` in the current process, and in each that starts before the block ends."""
        tasks = self._tasks[starter] = set()
        try:
            if current:
                self._start(current, starter)
            yield
        finally:
            del self._tasks[starter]
            if running := [task for task in tasks if task.cancel()]:
                await asyncio.wait(running)

    async def run_in(self, process: HostProcess) -> None:
        started = [self._start(process, starter) for starter in self._tasks]
        if started and not self._backoff.on_start_delay:
            await asyncio.wait(started, timeout=_ON_START_SECONDS)

    def _start(self, process: HostProcess, starter: Starter) -> "asyncio.Task[None]":
        async def start() -> None:
            await asyncio.sleep(self._backoff.on_start_delay)
            starting_process.set(process)
            await starter()

        task = asyncio.create_task(start(), context=process.variables.copy())
        self._tasks[starter].add(task)
        task.add_done_callback(self._tasks[starter].discard)
        return task
