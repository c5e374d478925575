"""A host for code that has no event loop, and only needs to load an agent."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from agentserve.host.parent.host import Host
from agentserve.host.parent.launching.launch import HostSpec


@contextmanager
def temporary_host(slug: str, spec: HostSpec, import_seconds: float) -> Iterator[Host]:
    """Its loop runs on a thread, and its process ends with the block."""
    with start_blocking_portal() as portal:
        loop = portal.call(asyncio.get_running_loop)
        host = Host(slug, spec, loop, import_seconds=import_seconds)
        try:
            yield host
        finally:
            portal.call(host.kill, "The agent's process was stopped.")
