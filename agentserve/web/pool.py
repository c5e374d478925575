"""The fixed set of threads that runs views and database reads for the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection

from agentserve.config import get_config
from agentserve.masking import maskers

P = ParamSpec("P")
T = TypeVar("T")

_pool = ThreadPoolExecutor(get_config().request_threads, thread_name_prefix="request")


async def in_pool(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    masker = maskers.current()

    def run() -> T:
        try:
            with maskers.using(masker):
                return function(*args, **kwargs)
        finally:
            if connection.vendor != "sqlite":
                # Drops a broken connection, and has the next use check a sound one first.
                connection.close_if_unusable_or_obsolete()

    return await asyncio.get_running_loop().run_in_executor(_pool, run)
