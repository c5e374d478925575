"""Whether this node may do the cluster's work. `agentserve.deployments.cluster_checks` finds out.

It is kept in memory, so that asking costs a turn neither a query nor a look at the disk.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from agentserve.polling import until_next_poll

STATE_ROOT = "state root"

# What this node does not share with the others, by topic. Replaced whole and never changed, so
# any thread may read it. A node with a fault takes no turn, delivery, job or socket.
faults: dict[str, str] = {}

# Set once this process is shutting down: it starts nothing new, and nobody should wait for it.
stopping = threading.Event()

# Set once another worker has taken this one's place. It finishes its turns, and claims no more.
retiring = threading.Event()

_POLL_SECONDS = 0.25


def lacks_state_root() -> str:
    """Say why files here are not the ones that other nodes see; nothing if they are."""
    return faults.get(STATE_ROOT, "")


async def while_healthy(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `work` whenever the node has no fault, and cancel it when it gets one."""
    while True:
        while faults:  # noqa: ASYNC110 (another thread changes them)
            await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        task = asyncio.create_task(work())
        try:
            while not (faults or task.done()):
                await asyncio.wait([task], timeout=until_next_poll(_POLL_SECONDS))
        finally:
            task.cancel()
            await asyncio.wait([task])
        if not task.cancelled():
            return task.result()
