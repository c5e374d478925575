"""A database lease that lets one node at a time run a channel's listener."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal, cast

from django.db.models import Q
from django.db.models.functions import Now

from agentserve.config import get_config
from agentserve.sdk.channels.channel import Health
from agentserve.state import node_id
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from channels_app.deliveries.driver import Driver
from channels_app.models import Lease
from sessions.log.writer import writer

Work = Callable[[], Coroutine[Any, Any, None]]

_POLL_SECONDS = 0.5
_RELEASE_SECONDS = 2
_NO_ANSWER = (TimeoutError, *DATABASE_DOWN)


async def run_with_lease(driver: Driver, name: str, work: Work) -> None:
    """Run `work` whenever this node holds the channel's lease, until it returns or raises.

    A node that wakes from a pause works on for a moment, so the inbox must still drop repeats.
    """
    if not get_config().database_url:
        return await work()
    holder = _Holder(driver, name)
    try:
        while True:
            await holder.wait_for_lease()
            task = asyncio.create_task(work())
            try:
                await holder.renew_during(task)
            finally:
                task.cancel()
                await asyncio.wait([task])
            if not task.cancelled():
                return task.result()
    finally:
        await holder.release()


class _Holder:
    def __init__(self, driver: Driver, name: str) -> None:
        self._driver, self._name = driver, name
        self._own = {"agent": driver.project.slug, "channel": driver.channel_id}
        self._row = Lease.objects.filter(**self._own)
        self._seconds = get_config().lease_seconds
        self._poll_seconds = min(_POLL_SECONDS, self._seconds / 5)
        self._renewed = float("-inf")
        self._told: Health | None = None

    async def wait_for_lease(self) -> None:
        held_elsewhere = self._row.filter(expires_at__gt=Now()).exclude(node=node_id())
        while True:
            with suppress(*_NO_ANSWER):
                if other := await in_pool(held_elsewhere.first):
                    state = cast(Literal["ok", "idle", "error"], other.state or "ok")
                    where = f"Node {other.node} holds the {other.work}."
                    self._driver.report(state, f"{other.text} {where}".lstrip())
                elif await self._renew(None, self._seconds):
                    return
            await asyncio.sleep(self._poll_seconds)

    async def renew_during(self, task: asyncio.Task[None]) -> None:
        """Return when the task has ended, or when another node may have the lease."""
        inherited = self._driver.channel.health
        while not (await asyncio.wait([task], timeout=self._poll_seconds))[0]:
            age, health = time.monotonic() - self._renewed, self._driver.channel.health
            if age >= self._seconds:
                return self._driver.report("error", f"The lease on the {self._name} ran out.")
            news = None if health is inherited else health
            if age > self._seconds / 5 or news != self._told:
                with suppress(*_NO_ANSWER):
                    if not await self._renew(news, self._seconds - age):
                        return

    async def release(self) -> None:
        """Spare the next node the wait. Without the database, the lease just runs out."""
        mine = self._row.filter(node=node_id())
        with suppress(*_NO_ANSWER):
            async with asyncio.timeout(_RELEASE_SECONDS):
                await writer.arun(lambda tx: mine.delete())

    async def _renew(self, health: Health | None, limit: float) -> bool:
        began, node = time.monotonic(), node_id()
        state, text = health or ("", "")
        until = Now() + timedelta(seconds=self._seconds)
        fields = {"work": self._name, "expires_at": until, "state": state, "text": text}

        def change(tx: object) -> bool:
            if self._row.filter(node=node).update(**fields):
                return True
            free = Lease(since=Now(), expires_at=Now(), node=node, **self._own)
            Lease.objects.bulk_create([free], ignore_conflicts=True)
            taken = self._row.filter(Q(node=node) | Q(expires_at__lte=Now()))
            return bool(taken.update(node=node, since=Now(), **fields))

        async with asyncio.timeout(limit):
            won = await writer.arun(change)
        if won:
            self._renewed, self._told = began, health
        return won
