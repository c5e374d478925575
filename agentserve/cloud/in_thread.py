"""Runs the disk work of checkouts off the event loop, without leaving it half done at a stop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def finish_in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """A cancelled caller waits for the thread, so that it holds its lock while files change."""
    work = asyncio.create_task(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(work)
    finally:
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])
