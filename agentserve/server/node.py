"""Starts and stops, in order, all that a server does besides answering requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentserve import node_health, state
from agentserve.access import revocation
from agentserve.backup.layout import refuse_incomplete_restore
from agentserve.config import get_config
from agentserve.connections.manager import connection_manager
from agentserve.deployments import cluster_checks
from agentserve.deployments.catalog import catalog
from agentserve.deployments.reconciler import reconciler
from agentserve.deployments.reload import reload_on_save
from agentserve.jobs.supervisor import Supervisor
from agentserve.telemetry.reporter import reporter
from agentserve.web.pool import in_pool
from channels_app.listeners.supervisor import listener_supervisor
from channels_app.mcp.endpoint import answer_waiting_callers
from channels_app.schedules.clock import Clock
from sessions import nodes, retention
from sessions.log import redis_notifications
from sessions.log.fanout import fanout
from sessions.turns.runner import runner


@asynccontextmanager
async def running(origin: str) -> AsyncIterator[None]:
    """Load the agents and run their turns, for as long as the block lasts."""
    async with redis_notifications.connected(), _working(origin):
        yield


@asynccontextmanager
async def _working(origin: str) -> AsyncIterator[None]:
    config = get_config()
    catalog.origin = str(config.public_url or origin).rstrip("/")
    node = state.node_id()
    refuse_incomplete_restore()
    watch = cluster_checks.ClusterChecks(node, nodes.problems)
    await watch.start()
    await in_pool(state.keep_local_token)
    await in_pool(reconciler.start)
    await reporter.start()
    await runner.start(node, origin)
    listener_supervisor.start()
    tasks = [asyncio.create_task(fanout.poll()), asyncio.create_task(reconciler.run())]
    tasks += [
        asyncio.create_task(connection_manager.close_unused()),
        asyncio.create_task(Clock().keep()),
    ]
    tasks += [asyncio.create_task(watch.run()), asyncio.create_task(revocation.poll())]
    if config.reload:
        tasks.append(asyncio.create_task(reload_on_save()))
    jobs = asyncio.create_task(
        node_health.while_healthy(Supervisor(node, retention.recurring(), origin).run)
    )
    try:
        yield
    finally:
        jobs.cancel()  # First, so that jobs and tools share one grace period.
        await asyncio.gather(runner.stop(), listener_supervisor.stop())
        await answer_waiting_callers()
        for task in tasks:
            task.cancel()
        await asyncio.gather(asyncio.wait([jobs, *tasks]), reporter.stop())
        await asyncio.gather(runner.leave(), watch.leave())
