"""Keeps `--workers` nodes running behind one port. It imports no Django and opens no database."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from agentserve import logs, state
from agentserve.config import StartError, get_config
from agentserve.server import listening, signals
from agentserve.server.workers import job_slot
from agentserve.server.workers.balancer import Balancer
from agentserve.server.workers.child import Child, spawn

logger = logging.getLogger("agentserve.workers")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30
# A worker that ends sooner than this after its start counts as one that cannot start.
_SETTLED_SECONDS = 10
_START_SECONDS = 300
_WATCH_SECONDS = 0.5


def run() -> None:
    config = get_config()
    if not config.database_url:
        raise StartError(
            f"--workers {config.workers} needs PostgreSQL, because only one server can use an "
            "SQLite database. Set DATABASE_URL, or drop --workers and AGENTSERVE_WORKERS."
        )
    if config.dev or config.reload:
        raise StartError(
            "`dev`, --dev and reloading need a single process. "
            "Drop --workers and AGENTSERVE_WORKERS, or use plain `serve`."
        )
    logs.log_without_django()
    state.slot()  # Its lock keeps a restore out, also while no worker runs.
    listener = listening.listen(config.host, config.port)

    async def main() -> int:
        return await Supervisor(listener).run()

    sys.exit(asyncio.run(main()))


class Supervisor:
    def __init__(self, listener: socket.socket) -> None:
        self._url = listening.url_of(listener)
        self._numbers = range(1, get_config().workers + 1)
        self._children: set[Child] = set()
        self._serving: dict[int, Child] = {}
        self._starting: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._balancer = Balancer(listener, self._serving)
        self._restart_wanted = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> int:
        """Return the exit status."""
        serving = asyncio.create_task(self._serve())
        signals.on_stop(serving.cancel, at_once=self._kill_all)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._restart_wanted.set)
        self._in_background(self._watch())
        await asyncio.wait([serving])
        state.address_file().unlink(missing_ok=True)
        self._balancer.close()
        for child in self._children:
            child.stop()
        await asyncio.gather(*(child.process.wait() for child in self._children))
        return 0 if serving.cancelled() else serving.result()

    async def _serve(self) -> int:
        # Alone, so that it migrates with nobody waiting, and a wrong setting is reported once.
        first = await self._start(1, job_slot.recall(), is_first=True)
        if not first.status:
            if (first.process.returncode or 0) < 0:
                logger.error("%s ended with %s as it started", first, first.describe_exit())
            return 1
        self._put_in_service(first)
        await asyncio.gather(*map(self._fill, self._numbers[1:]))
        self._balancer.open()
        listening.announce(self._url)
        ready = len(self._serving), len(self._numbers), os.getpid()
        logger.info("%s of %s workers are ready. `kill -HUP %s` restarts them in turn.", *ready)
        async with asyncio.TaskGroup() as tasks:
            for number in self._numbers:
                tasks.create_task(self._keep(number))
            while True:
                await self._restart_wanted.wait()
                self._restart_wanted.clear()
                await self._restart_all()

    async def _keep(self, number: int) -> None:
        """Replace this worker whenever it ends, ever more slowly while it keeps failing."""
        pause, slot = 0.0, None
        while True:
            if child := self._serving.get(number):
                since = time.monotonic()
                await child.left.wait()
                if time.monotonic() - since > _SETTLED_SECONDS:
                    pause = 0
                if self._serving[number] is not child:
                    continue
                del self._serving[number]
                slot = child.status["slot"] if child.status else None
            if pause:
                logger.warning("Worker %s starts again in %g s", number, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            await self._fill(number, slot)

    async def _fill(self, number: int, slot: int | None = None) -> None:
        async with self._starting[number]:
            if number in self._serving:
                return
            try:
                child = await self._start(number, slot)
            except OSError as error:
                return logger.error("Worker %s cannot start: %s", number, error)
            if child.status:
                self._put_in_service(child)
                logger.info("%s is ready", child)
            else:
                logger.error("%s could not start, and ended with %s", child, child.describe_exit())

    def _put_in_service(self, child: Child) -> None:
        self._serving[child.number] = child
        if child.number == 1 and child.status:
            job_slot.remember(child.status["slot"])

    async def _restart_all(self) -> None:
        logger.info("Restarting the workers, one at a time")
        for number in self._numbers:
            try:
                async with self._starting[number]:
                    new = await self._start_replacement(number)
                    old = self._serving.get(number)
                    self._put_in_service(new)
            except (StartError, OSError) as error:
                return logger.error("The restart has stopped, and the rest serve on. %s", error)
            logger.info("%s is ready", new)
            if old:
                old.wire.send("retire")
                await old.process.wait()
        logger.info("Every worker has been restarted")

    async def _start_replacement(self, number: int) -> Child:
        known = {p for old in self._serving.values() if old.status for p in old.status["problems"]}
        new = await self._start(number)
        if not new.status:
            raise StartError(f"{new} could not start, and ended with {new.describe_exit()}.")
        if worse := [problem for problem in new.status["problems"] if problem not in known]:
            new.wire.send("retire")
            raise StartError(f"{new} was not used. {' '.join(worse)}")
        return new

    async def _start(self, number: int, slot: int | None = None, is_first: bool = False) -> Child:
        """Return the worker once it is ready, or has ended with no status."""
        # An older release is not promised to work on a newer schema.
        may_migrate = not any(child.status for child in self._children)
        child = await spawn(number, self._url, slot, is_first=is_first, may_migrate=may_migrate)
        self._children.add(child)
        self._in_background(self._follow(child))
        with suppress(TimeoutError):  # Migrations take as long as they take.
            async with asyncio.timeout(None if may_migrate else _START_SECONDS):
                await child.started.wait()
            return child
        child.signal(signal.SIGKILL)
        await child.process.wait()
        return child

    async def _follow(self, child: Child) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(child.wire.connections, self._balancer.take_back, child)
        await child.follow(self._on_message)
        self._balancer.take_back(child)
        child.wire.close()
        self._children.remove(child)
        if child.status and child.process.returncode:
            logger.error("%s died with %s", child, child.describe_exit())

    def _on_message(self, sender: Child, kind: str, payload: Any) -> None:
        if kind == "hints":
            for child in self._children:
                if child.status and child is not sender:
                    child.wire.send(kind, payload)
        elif kind == "gather":
            self._in_background(self._gather_metrics(sender))

    async def _gather_metrics(self, asker: Child) -> None:
        asked = dict(self._serving)
        answers = await asyncio.gather(*(child.metrics() for child in asked.values()))
        by_number = dict(zip(asked, answers, strict=True))
        asker.wire.send("gathered", {number: by_number.get(number) for number in self._numbers})

    async def _watch(self) -> None:
        """Kill a worker whose event loop is stuck. `/healthz` cannot single one out."""
        limit = 2 * get_config().lease_seconds
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for child in self._children:
                # Counted and not timed, so that a machine that wakes from sleep kills nobody.
                child.silent_seconds += _WATCH_SECONDS if child.status else 0
                if child.silent_seconds > limit:
                    logger.error("%s has been silent for %g s, so it is killed", child, limit)
                    child.silent_seconds = 0
                    child.left.set()
                    child.signal(signal.SIGKILL)

    def _kill_all(self) -> None:
        for child in self._children:
            child.signal(signal.SIGKILL)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
