"""The node's side of a cloud turn: holds the claim, starts the job, publishes its commits."""

import asyncio
import logging
import os
import signal
import tempfile
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from agentserve import jobs, node_health
from agentserve.catalog import Mount, catalog
from agentserve.cloud.job_socket import (
    AgentSource,
    Committed,
    JobSocket,
    Signal,
    Started,
    TurnRequest,
    Unloadable,
)
from agentserve.cloud.loop import CloudLoop
from agentserve.harness.sandbox import network_commands
from agentserve.masking.maskers import mask
from agentserve.providers.recordings import FOLDER_VARIABLE
from agentserve.sdk.events import TurnFailed
from agentserve.state import node_id
from agentserve.telemetry.reporter import reporter
from agentserve.web.errors import DATABASE_DOWN
from agentserve.web.pool import in_pool
from channels_app.deliveries.dispatcher import dispatcher
from sessions.lifecycle import turn_end
from sessions.lifecycle.queue import Claim
from sessions.log.fanout import fanout
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.turns.services import Services

logger = logging.getLogger("agentserve.cloud")

_START_SECONDS = 120
# What a cancelled job gets to clean up in, before it is killed.
_END_SECONDS = 5
_MOST_DEATHS = 3
_KEPT_DEATHS = 1000

# By turn: jobs in a row that died with nothing stored. The loop's own count may never be reached.
_deaths: OrderedDict[str, int] = OrderedDict()


async def run(claim: Claim, services: Services, job: Callable[[str], None]) -> None:
    """Return when the turn's job has ended. Being cancelled ends the job."""
    if FOLDER_VARIABLE in os.environ:
        # An eval's recording is in this process's memory, and spans all of an attempt's turns.
        return await CloudLoop.of(claim, services).run_to_end()
    if node_health.stopping.is_set():
        return
    monitor = _JobMonitor(claim)
    following = asyncio.create_task(monitor.follow(job))
    with network_commands.running(claim.top.commands_have_network):
        while not following.done():
            try:
                await asyncio.wait([following])
            except asyncio.CancelledError:
                monitor.end()
    following.result()


class _JobMonitor:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._loop = asyncio.get_running_loop()
        self._connected: asyncio.Future[JobSocket | None] = self._loop.create_future()
        self._socket: JobSocket | None = None
        self._pid = 0
        self._ending = self._done = self._stored = False
        self._killing: asyncio.TimerHandle | None = None

    def end(self) -> None:
        """At a shutdown, the first call lets a running tool finish, as it would in the node."""
        gently, self._ending = node_health.stopping.is_set() and not self._ending, True
        self._accept(None)
        if self._socket and gently:
            self._socket.send(Signal.FINISH)
        elif self._socket and not self._killing:
            self._socket.send(Signal.CANCEL)
            self._killing = self._loop.call_later(_END_SECONDS, self._kill)

    async def follow(self, job: Callable[[str], None]) -> None:
        job_id = ""
        try:
            # The folder is for this user alone, and no sandbox has it.
            with tempfile.TemporaryDirectory(prefix="agentserve-") as folder:
                path = f"{folder}/turn"
                server = await asyncio.start_unix_server(
                    lambda *s: self._accept(JobSocket(*s)), path
                )
                try:
                    job_id = await in_pool(jobs.enqueue_here, node_id(), job, path)
                    timeout = self._loop.call_later(_START_SECONDS, self._accept, None)
                    socket = await self._connected
                    timeout.cancel()
                finally:
                    server.close()
        except DATABASE_DOWN:
            return  # The turn is handed back once the database answers.
        if socket:
            await self._relay(socket)
        if not self._done:
            # Left alone, a dead worker's job would count as held for a day.
            with suppress(*DATABASE_DOWN):
                await in_pool(jobs.withdraw, node_id(), job_id)
        await self._count_death()

    def _accept(self, socket: JobSocket | None) -> None:
        if not self._connected.done():
            self._connected.set_result(socket)
        elif socket:
            socket.close()

    async def _relay(self, socket: JobSocket) -> None:
        claim, self._socket = self._claim, socket
        try:
            if self._ending:
                return
            sources = {slug: _source(mount, claim) for slug, mount in catalog.mounts.items()}
            said = claim.token, claim.turn_id, claim.log, claim.channel_state
            sent = claim.sender, claim.has_files
            socket.send(TurnRequest(*said, *sent, claim.top.generation, sources, catalog.origin))
            while not self._done and (message := await socket.receive()):
                match message:
                    case Started():
                        self._pid = message.pid
                    case Committed():
                        self._publish(message)
                    case Unloadable():
                        await self._fail("agent_invalid", message.reason)
                    case Signal.DELIVERIES:
                        dispatcher.announce()
                    case Signal.DONE:
                        self._done = True
        finally:
            if self._killing:
                self._killing.cancel()
            socket.close()

    def _publish(self, committed: Committed) -> None:
        """Do what this node would have done after a commit of its own."""
        self._stored = True
        fanout.publish(committed)
        reporter.committed(committed)
        if committed.queue_changed or committed.revoked:
            writer.submit(partial(_apply_queue_changes, committed), self._claim.log.id)

    def _kill(self) -> None:
        if self._pid:
            logger.warning("The turn's job did not end in %s s, and is killed", _END_SECONDS)
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    async def _count_death(self) -> None:
        turn_id = self._claim.turn_id
        before = _deaths.pop(turn_id, 0)
        if self._done or self._ending:
            return
        logger.error("The turn's job %s", "died" if self._socket else "did not start")
        deaths = 1 if self._stored else before + 1
        if deaths >= _MOST_DEATHS:
            cause = f"The turn's job died {deaths} times in this step. The worker's log has more."
            return await self._fail("crash_loop", cause)
        _deaths[turn_id] = deaths
        if len(_deaths) > _KEPT_DEATHS:
            _deaths.popitem(last=False)

    async def _fail(self, code: str, message: str) -> None:
        claim, failure = self._claim, TurnFailed(code=code, message=mask(message))
        logger.warning("The turn failed with %s: %s", code, message)

        def fail(tx: Transaction) -> None:
            turn_end.fail_turn(
                tx, tx.open_claimed(claim.log.id, claim.token), claim.turn_id, failure
            )

        with suppress(*DATABASE_DOWN):
            await writer.arun(fail, claim.log.id)


def _source(mount: Mount, claim: Claim) -> AgentSource:
    own = [claim.top] if mount.slug == claim.log.agent else []
    projects = [*filter(None, [mount.project]), *own]
    return AgentSource(mount.deployed, tuple(each.generation for each in projects), mount.stopped)


def _apply_queue_changes(committed: Committed, tx: Transaction) -> None:
    """A job claims nothing, so the turns that it queued or ended are the node's to act on."""
    tx.queue_changed = True
    tx.revoked += committed.revoked
    tx.lock(log.id for log, _ in committed.enqueued)
    tx.enqueued += [
        (tx.logs[log.id], turn) for log, turn in committed.enqueued if log.id in tx.logs
    ]
