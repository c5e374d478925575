"""Takes ended turns from the writer to a thread that writes their traces. No turn waits for it."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    nullcontext,
)
from functools import lru_cache
from queue import SimpleQueue

from django.db import connection

from agentserve.catalog import catalog
from agentserve.host.parent.spans import CallTrace, call_trace
from agentserve.loader import Project
from agentserve.telemetry import traces
from agentserve.telemetry.counters import tally
from agentserve.telemetry.pipelines import pipelines
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import Transaction

logger = logging.getLogger("agentserve.telemetry")

_MOST_WAITING = 10_000
_RETRY_SECONDS = 1
_FLUSH_SECONDS = 2


class Reporter:
    def __init__(self) -> None:
        # A turn's id, and an index past its last event. None stops the thread.
        self._ended: SimpleQueue[tuple[str, int] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._overflowing = False

    async def flush(self) -> None:
        await asyncio.to_thread(self._flush)

    def committed(self, tx: Transaction) -> None:
        tally.count(tx)
        for ended in tx.ended:
            mount = catalog.mounts.get(ended.log.agent)
            if mount and mount.project and not ended.log.parent_id and _reports(mount.project):
                self._put(ended.turn_id, ended.log.next_index)

    def _put(self, turn_id: str, end_index: int) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, name="telemetry", daemon=True)
            self._thread.start()
        full = self._ended.qsize() >= _MOST_WAITING
        if not full:
            self._ended.put((turn_id, end_index))
        elif not self._overflowing:
            logger.warning("Turns end faster than their traces are written, so some have none.")
        self._overflowing = full or (self._overflowing and self._ended.qsize() > 1)

    def _work(self) -> None:
        while ended := self._ended.get():
            try:
                _read_with_retries(*ended).send()
            except Exception:
                logger.exception("The trace of %s could not be written", ended[0])

    def _flush(self) -> None:
        """Send what is left, or give it up: a collector must not hold the server."""
        deadline = time.monotonic() + _FLUSH_SECONDS
        if self._thread:
            self._ended.put(None)
            self._thread.join(_FLUSH_SECONDS / 2)
            self._thread = None
        for thread in pipelines.close_all():
            thread.join(max(deadline - time.monotonic(), 0))


def _reports(project: Project) -> bool:
    return project.telemetry is not None or (
        _has_peers(project) and any(each.telemetry for each in catalog.projects().values())
    )


def _has_peers(project: Project) -> bool:
    own = any(each.agent for each in project.connections.values())
    return own or any(map(_has_peers, project.subagents.values()))


def _read_with_retries(turn_id: str, end_index: int) -> traces.Trace:
    while True:
        try:
            return traces.Trace(turn_id, end_index)
        except DATABASE_DOWN:
            connection.close()
            time.sleep(_RETRY_SECONDS)


def around_call(claim: Claim, call_id: str) -> AbstractAsyncContextManager[None]:
    export = claim.top.telemetry
    return _in_trace(claim, call_id) if export and export.traces else nullcontext()


@asynccontextmanager
async def _in_trace(claim: Claim, call_id: str) -> AsyncIterator[None]:
    try:
        joined = await in_pool(_prepare, claim, call_id)
    except Exception as error:  # The tool runs all the same.
        logger.warning("The spans inside this call cannot join its trace: %r", error)
        joined = None
    before = call_trace.set(joined)
    try:
        yield
    finally:
        call_trace.reset(before)


def _prepare(claim: Claim, call_id: str) -> CallTrace | None:
    pipeline, origin = pipelines.of(claim.log.agent), _origin(claim.log.top_id, claim.turn_id)
    if not (pipeline and origin):
        return None
    from agentserve.telemetry.tool_spans import trace_of_call

    agent, top_turn_id, traceparent = origin
    top = pipelines.of(agent)
    first = top if top and top.sends_traces else pipeline
    return trace_of_call(pipeline, first, top_turn_id, traceparent, call_id)


@lru_cache(maxsize=1024)
def _origin(top_session_id: str, turn_id: str) -> tuple[str, str, str] | None:
    """It is the same for all the calls of a turn."""
    return traces.origin(top_session_id)


reporter = Reporter()
