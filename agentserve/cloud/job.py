"""The job of one cloud turn. It has a fresh process, loads the agent, and runs the usual loop."""

import asyncio
import json
import os
from contextlib import suppress
from functools import partial

from agentserve import logs
from agentserve.catalog import catalog
from agentserve.cloud import job_catalog
from agentserve.cloud.job_socket import (
    Committed,
    JobSocket,
    Message,
    Signal,
    Started,
    TurnRequest,
    Unloadable,
)
from agentserve.cloud.loop import CloudLoop
from agentserve.connections.manager import connection_manager
from agentserve.telemetry.reporter import reporter
from agentserve.web.errors import DATABASE_DOWN, Refusal
from agentserve.web.pool import in_pool
from channels_app.deliveries import rows
from sessions.lifecycle.queue import Claim
from sessions.log.transaction import Transaction
from sessions.log.writer import writer
from sessions.turns.journal import retry_on_outage
from sessions.turns.services import Services

_REFRESH_SECONDS = 1


def run_turn(socket: str) -> None:
    # Not asyncio.run, which would wait for a task or a thread that ignores its cancellation.
    asyncio.new_event_loop().run_until_complete(_attend(socket))


async def _attend(socket: str) -> None:
    try:
        link = JobSocket(*await asyncio.open_unix_connection(socket))
    except (FileNotFoundError, ConnectionRefusedError):
        return  # The turn was stopped while the job waited, or the node has restarted since.
    link.send(Started(os.getpid()))
    if isinstance(order := await link.receive(), TurnRequest):
        logs.bind(agent=order.log.agent, sessionId=order.log.id, turnId=order.turn_id)
        await _Job(order, link).run()


class _Job:
    def __init__(self, order: TurnRequest, link: JobSocket) -> None:
        self._order, self._link = order, link
        self._services = Services()
        self._turn: CloudLoop | None = None
        self._loop = asyncio.get_running_loop()

    async def run(self) -> None:
        writer.with_events.append(self._watch)
        rows.listeners.append(partial(self._tell, Signal.DELIVERIES))
        working = asyncio.create_task(self._work())
        obeying = asyncio.create_task(self._obey(working))
        chores = [
            asyncio.create_task(connection_manager.keep()),
            asyncio.create_task(_follow_secrets()),
        ]
        await asyncio.wait([working])
        for chore in chores:
            chore.cancel()
        await asyncio.gather(self._services.close(), reporter.flush())
        if not working.cancelled():
            working.result()
        self._tell(Signal.DONE)
        await obeying  # The node hangs up when it has read everything.

    async def _work(self) -> None:
        order, log = self._order, self._order.log
        catalog.origin = order.origin
        try:
            top = await retry_on_outage(job_catalog.mount_for, order)
        except Refusal as refusal:
            return self._link.send(Unloadable(str(refusal)))
        await reporter.join_calls()
        project = top.descend(log.subagent) or top
        project = project.varied(json.loads(log.abs)) if log.abs else project
        sent = order.channel_state, order.sender, order.has_files
        claim = Claim(order.token, order.turn_id, project, log, top, *sent)
        self._turn = CloudLoop.of(claim, self._services)
        await self._turn.run_to_end()

    async def _obey(self, working: asyncio.Task[None]) -> None:
        while signal := await self._link.receive():
            self._services.stopping = True
            if signal is Signal.CANCEL or not (self._turn and self._turn.worth_finishing):
                working.cancel()
        working.cancel()

    def _watch(self, tx: Transaction) -> None:
        tx.after_commit.append(lambda: self._tell(Committed(tx)))

    def _tell(self, message: Message) -> None:
        """Any thread may call this, and the messages keep their order."""
        self._loop.call_soon_threadsafe(self._link.send, message)


async def _follow_secrets() -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        with suppress(*DATABASE_DOWN):
            await in_pool(job_catalog.refresh)
