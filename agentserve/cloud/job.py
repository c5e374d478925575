"""The job of one cloud turn. It has a fresh process, loads the agent, and runs the usual loop."""

import asyncio
import json
import os
from contextlib import suppress

from agentserve import logs, node_health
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
from agentserve.telemetry.pipelines import pipelines
from agentserve.telemetry.reporter import reporter
from agentserve.web.errors import DATABASE_DOWN, Refusal
from agentserve.web.pool import in_pool
from channels_app.signals import deliveries_stored
from sessions.lifecycle.queue import Claim
from sessions.log.writer import writer
from sessions.turns.journal import retry_on_outage
from sessions.turns.services import Services

_REFRESH_SECONDS = 1


async def run_turn(socket: str, services: Services) -> None:
    try:
        connection = JobSocket(*await asyncio.open_unix_connection(socket))
    except (FileNotFoundError, ConnectionRefusedError):
        return  # The turn was stopped while the job waited, or the node has restarted since.
    connection.send(Started(os.getpid()))
    if isinstance(request := await connection.receive(), TurnRequest):
        logs.bind(agent=request.log.agent, sessionId=request.log.id, turnId=request.turn_id)
        await _Job(request, connection, services).run()


class _Job:
    def __init__(self, request: TurnRequest, connection: JobSocket, services: Services) -> None:
        self._request, self._connection, self._services = request, connection, services
        self._turn: CloudLoop | None = None
        self._loop = asyncio.get_running_loop()

    async def run(self) -> None:
        writer.attach(after_commit=lambda tx: self._send(Committed(tx)))
        deliveries_stored.connect(lambda **_: self._send(Signal.DELIVERIES), weak=False)
        working = asyncio.create_task(self._work())
        listening = asyncio.create_task(self._handle_signals(working))
        tasks = [
            asyncio.create_task(connection_manager.close_unused()),
            asyncio.create_task(_follow_secrets()),
        ]
        await asyncio.wait([working])
        for task in tasks:
            task.cancel()
        await asyncio.gather(self._services.close(), reporter.flush())
        if not working.cancelled():
            working.result()
        self._send(Signal.DONE)
        await listening  # The node hangs up when it has read everything.

    async def _work(self) -> None:
        request, log = self._request, self._request.log
        catalog.origin = request.origin
        try:
            top = await retry_on_outage(job_catalog.mount_for, request)
        except Refusal as refusal:
            return self._connection.send(Unloadable(str(refusal)))
        await in_pool(pipelines.open_all)  # For the tools' spans. The node writes the turn's.
        project = top.descend(log.subagent) or top
        project = project.varied(json.loads(log.abs)) if log.abs else project
        sent = request.channel_state, request.sender, request.has_files
        claim = Claim(request.token, request.turn_id, project, log, top, *sent)
        self._turn = CloudLoop.of(claim, self._services)
        await self._turn.run_to_end()

    async def _handle_signals(self, working: asyncio.Task[None]) -> None:
        while signal := await self._connection.receive():
            node_health.stopping.set()
            if signal is Signal.CANCEL or not (self._turn and self._turn.worth_finishing):
                working.cancel()
        working.cancel()

    def _send(self, message: Message) -> None:
        """Any thread may call this, and the messages keep their order."""
        self._loop.call_soon_threadsafe(self._connection.send, message)


async def _follow_secrets() -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        with suppress(*DATABASE_DOWN):
            await in_pool(job_catalog.refresh)
