"""Runs this process's deliveries, each as an asyncio task."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from django.utils import timezone

from agentserve import node_health
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.harness.calls.execution import CLEANUP_SECONDS
from agentserve.loader import Project
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from channels_app.deliveries import claims, outbox, stored_requests
from channels_app.deliveries.driver import Driver, driver_for
from channels_app.deliveries.execution import HandlerRun
from channels_app.deliveries.outcomes import DeliveryOutcome, Status
from channels_app.models import Delivery
from sessions.ids import new_id
from sessions.log import redis_notifications
from sessions.log.transaction import Transaction
from sessions.log.writer import writer

logger = logging.getLogger("agentserve.channels")

T = TypeVar("T")

_POLL_SECONDS = 1.0
_OUTAGE_SECONDS = 0.5


class Dispatcher:
    def __init__(self) -> None:
        self.node = ""
        # A claim is here from before its commit until after its end's, or it looks abandoned.
        self._held: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._claimed: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()

    def start(self, node: str, built_in: Mapping[str, type[Driver]]) -> None:
        """`built_in` has the drivers that every agent has, by their reserved channel ids."""
        self.node, self._built_in, self._loop = node, built_in, asyncio.get_running_loop()
        self._polling = asyncio.create_task(self._poll_forever())

    def announce(self, **signal: Any) -> None:
        """Have this node and the others look for new deliveries. Any thread may call this."""
        self._loop.call_soon_threadsafe(self.wake)
        redis_notifications.send("deliveries")

    def wake(self) -> None:
        self._news.set()

    async def stop(self) -> None:
        """Let running handlers finish within the grace period, and hand the rest back."""
        self._polling.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=get_config().shutdown_grace_seconds)
        if cancelled := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(cancelled, timeout=2 * CLEANUP_SECONDS)
        with suppress(*DATABASE_DOWN):
            if left := (await in_pool(claims.find_due, self.node, (), (), 0)).abandoned:
                await writer.arun(lambda tx: claims.hand_back(left))

    def hold(self, token: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run what has, or is about to have, a row under this claim."""
        self._held.add(token)
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(partial(self._release, token))
        return task

    def _release(self, token: str, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._held.discard(token)
        if self._claimed.pop(token, None):
            self.wake()  # The next of its lane may run.

    async def _poll_forever(self) -> None:
        while True:
            self._news.clear()
            wait = _POLL_SECONDS
            try:
                wait = await self._poll()
            except DATABASE_DOWN:
                pass  # The runner reports an outage.
            except Exception:
                logger.exception("Deliveries cannot be run")
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._news.wait()

    async def _poll(self) -> float:
        """Start what is due, and return how long the next poll may wait."""
        working = {
            slug: project for slug, m in catalog.mounts.items() if (project := m.project_for(""))
        }
        before = dict(self._claimed)
        works = get_config().turns and not node_health.faults
        capacity = get_config().max_node_deliveries - len(before) if works else 0
        found = await in_pool(claims.find_due, self.node, self._held, working, capacity)
        for token in before.keys() - found.kept:
            before[token].cancel()  # Its row was erased, or another node has it.
        tokens = {pk: new_id("claim") for pk in found.due}

        def change(tx: Transaction) -> list[Delivery]:
            claims.hand_back(found.abandoned)
            return claims.claim(self.node, tokens)

        for row in await writer.arun(change) if tokens or found.abandoned else ():
            work = _run(working[row.agent], row, self._built_in.get(row.channel))
            self._claimed[row.claim] = self.hold(row.claim, work)
        for agent, session_id in found.unassigned:
            await writer.arun(partial(outbox.assign, working[agent], session_id), session_id)
        if found.abandoned or found.unassigned:
            return 0
        until = (found.next_at - timezone.now()).total_seconds() if found.next_at else _POLL_SECONDS
        return min(until, until_next_poll(_POLL_SECONDS))


async def _run(project: Project, row: Delivery, built_in: type[Driver] | None) -> None:
    try:
        driver = await in_pool(driver_for, project, row.channel, built_in)
    except Exception:
        logger.exception("The channel %s cannot be served", row.channel)
        driver = None
    if driver is None:
        gone = DeliveryOutcome(Status.FAILED, f"The agent no longer serves {row.channel}.")
        return await record(row, gone)
    run = HandlerRun(driver, row)
    return await record(row, await run.to_end(), run)


async def record(row: Delivery, ending: DeliveryOutcome, run: HandlerRun | None = None) -> None:
    """Store how a delivery ended. It waits an outage out, or a finished post would be repeated."""
    also = {}
    if run and run.response:
        also["answer"] = await in_pool(stored_requests.pack_answer, run.response)
    if run and run.unread:
        also["external_id"] = ""  # The sender may fix the request and use the id again.
    while True:
        with suppress(*DATABASE_DOWN):
            return await writer.arun(lambda tx: claims.finish(row, ending, **also))
        await asyncio.sleep(_OUTAGE_SECONDS)


dispatcher = Dispatcher()
