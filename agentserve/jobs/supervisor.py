"""Keeps a django-q2 cluster running while there are jobs. An idle server has no other process."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from agentserve import jobs, logs
from agentserve.config import get_config
from agentserve.jobs import schedules
from agentserve.jobs.broker import NodeBroker
from agentserve.polling import until_next_poll
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool

logger = logging.getLogger("agentserve.jobs")

_POLL_SECONDS = 1
_LONGEST_PAUSE = 60


class Supervisor:
    def __init__(self, node: str, recurring: schedules.Recurring, url: str) -> None:
        # Absolute, because an agent's code may change the working directory.
        self._places = {
            "AGENTSERVE_DIR": str(get_config().dir.absolute()),
            "AGENTSERVE_STATE_ROOT": str(get_config().state),
            jobs.NODE_URL: url,
        }
        self._node = node
        self._recurring = recurring
        self._broker = NodeBroker(node)
        self._cluster: subprocess.Popen[bytes] | None = None
        self._polled = False
        self._busy_at = self._next_start = self._pause = 0.0
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(self, **signal: object) -> None:
        """Look for jobs now. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._woken.set)

    async def run(self) -> None:
        """Supervise until cancelled, and then give running jobs the grace period."""
        try:
            while True:
                self._woken.clear()
                try:
                    await self._adjust()
                except DATABASE_DOWN:
                    pass  # The runner reports an outage.
                except Exception:
                    logger.exception("Jobs cannot be started")
                with suppress(TimeoutError):
                    async with asyncio.timeout(until_next_poll(_POLL_SECONDS)):
                        await self._woken.wait()
        finally:
            if self._cluster:
                await self._stop(self._cluster)
                with suppress(*DATABASE_DOWN):
                    await in_pool(self._broker.hand_back)

    async def _adjust(self) -> None:
        if self._cluster and (status := self._cluster.poll()) is not None:
            logger.error("The job cluster died with status %s", status)
            self._kill(self._cluster)
            # One that cannot start must not take the processor from the turns.
            self._next_start = time.monotonic() + self._pause
            self._pause = min(self._pause * 2 or 1, _LONGEST_PAUSE)
        busy, now = await in_pool(self._has_work), time.monotonic()
        if busy:
            self._busy_at = now
            if not self._cluster and now >= self._next_start:
                self._start()
        else:
            self._pause = 0
            if self._cluster and now - self._busy_at > get_config().job_idle_seconds:
                await self._stop(self._cluster)

    def _has_work(self) -> bool:
        if not self._polled:
            schedules.drop_outdated(self._recurring)
            self._polled = True
        schedules.fire_due(self._recurring)
        # Under `--workers` the first runs the jobs, or each would start a cluster for every job.
        if not get_config().turns or logs.worker > 1 or self._broker.is_empty():
            return False
        if not self._cluster:
            self._broker.hand_back()
        return self._broker.due().exists() or bool(self._cluster and self._broker.held().exists())

    def _start(self) -> None:
        self._cluster = subprocess.Popen(
            [sys.executable, "-P", "-m", "agentserve.jobs.cluster", self._node],
            env=os.environ | self._places,
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        logger.info("The job cluster started as process %s", self._cluster.pid)

    async def _stop(self, cluster: subprocess.Popen[bytes]) -> None:
        assert cluster.stdin
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            cluster.stdin.write(b"\n")
            await asyncio.to_thread(cluster.wait, get_config().shutdown_grace_seconds)
        self._kill(cluster)
        logger.info("The job cluster stopped")

    def _kill(self, cluster: subprocess.Popen[bytes]) -> None:
        assert cluster.stdin
        with suppress(ProcessLookupError, PermissionError):  # macOS: a group of zombies.
            os.killpg(cluster.pid, signal.SIGKILL)
        cluster.stdin.close()
        cluster.wait()
        self._cluster = None
