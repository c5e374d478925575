"""Hands a node's parts to each other, and starts and stops them in order.

A view gives its change to the writer. Before the commit the writer calls `runner.claim_turns`, and
after it the runner starts a `Loop` for each turn that it claimed.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from agentserve import jobs, node_health, state
from agentserve.access import revocation
from agentserve.backup.layout import refuse_incomplete_restore
from agentserve.catalog import catalog
from agentserve.config import get_config
from agentserve.connections.manager import connection_manager
from agentserve.connections.registry import registry
from agentserve.deployments import cluster_checks
from agentserve.deployments.builds.job import fail_abandoned
from agentserve.deployments.reconciler import reconciler
from agentserve.deployments.reload import reload_on_save
from agentserve.jobs.supervisor import Supervisor
from agentserve.knowledge import watch as knowledge_watch
from agentserve.server import allocator, stall_limit, turn_services
from agentserve.server.workers.member import Member
from agentserve.telemetry import prometheus
from agentserve.telemetry.pipelines import pipelines
from agentserve.telemetry.reporter import reporter
from agentserve.web.pool import in_pool
from channels_app.deliveries.dispatcher import dispatcher
from channels_app.listeners.supervisor import ListenerSupervisor
from channels_app.mcp.endpoint import answer_waiting_callers
from channels_app.notifications.driver import NotificationDriver
from channels_app.notifications.outbox import CHANNEL as NOTIFICATION_CHANNEL
from channels_app.protocols.turn_stream import end_turn_streams
from channels_app.schedules.clock import Clock
from channels_app.schedules.driver import ScheduleDriver
from channels_app.schedules.models import CHANNEL as SCHEDULE_CHANNEL
from channels_app.signals import deliveries_stored
from evals.experiments.samples import SampleDriver
from evals.experiments.turn_totals import CHANNEL as SAMPLE_CHANNEL
from evals.runs import job as eval_job
from evals.runs.gate import start_smoke_evals
from sessions import nodes, retention
from sessions.attachments import cleanup as file_cleanup
from sessions.erasure import sweep
from sessions.lifecycle.upkeep import generations
from sessions.log import commit_delay, redis_notifications
from sessions.log.fanout import fanout
from sessions.log.writer import writer
from sessions.search import index as search_index
from sessions.turns.runner import runner

FROM_OTHER_NODES: redis_notifications.Listeners = {
    "heads": fanout.on_remote_heads,
    "queue": lambda _: runner.poll_again(),
    "revoked": runner.cancel,
    "deliveries": lambda _: dispatcher.wake(),
}


@asynccontextmanager
async def running(origin: str, member: Member | None = None) -> AsyncIterator[None]:
    """Load the agents and run their turns, for as long as the block lasts.

    A supervisor's worker reaches the other workers through its `member`.
    """
    prometheus.gather_with(member.gather_metrics if member else None)
    to_workers = member.send_hint if member else None
    with stall_limit.on_new_connections():
        async with redis_notifications.connected(FROM_OTHER_NODES, to_workers), _working(origin):
            yield


def load_agents(loop: asyncio.AbstractEventLoop) -> None:
    reconciler.start(
        loop=loop,
        in_use=generations.in_use,
        refresh_connections=registry.refresh,
        start_evals=start_smoke_evals,
    )


@asynccontextmanager
async def _working(origin: str) -> AsyncIterator[None]:
    config = get_config()
    catalog.origin = str(config.public_url or origin).rstrip("/")
    node = state.node_id()
    refuse_incomplete_restore()
    checks = cluster_checks.ClusterChecks(node, nodes.problems)
    await checks.start()
    await in_pool(state.keep_local_token)
    await in_pool(load_agents, asyncio.get_running_loop())
    await in_pool(pipelines.open_all)

    writer.attach(
        before_batch=partial(commit_delay.wait_for_loop, asyncio.get_running_loop()),
        before_commit=runner.claim_turns,
        after_commit=reporter.committed,
    )
    await runner.start(node, origin, turn_services.build_services())

    built_in = {
        SCHEDULE_CHANNEL: ScheduleDriver,
        SAMPLE_CHANNEL: SampleDriver,
        NOTIFICATION_CHANNEL: NotificationDriver,
    }
    dispatcher.start(node, built_in)
    deliveries_stored.connect(dispatcher.announce)
    listeners = ListenerSupervisor()
    listeners.start()

    supervisor = Supervisor(node, retention.recurring(), origin)
    jobs.queued.connect(supervisor.wake)
    supervising = asyncio.create_task(node_health.while_healthy(supervisor.run))

    background = [
        fanout.poll(),
        reconciler.run(fail_abandoned, eval_job.end_abandoned),
        connection_manager.close_unused(),
        Clock().run(),
        checks.run(),
        revocation.poll(),
        sweep.poll(),
        file_cleanup.poll(),
        knowledge_watch.poll(),
        search_index.poll(),
        allocator.release_gaps(),
        *([reload_on_save()] if config.reload else []),
    ]
    tasks = [asyncio.create_task(work) for work in background]
    try:
        yield
    finally:
        jobs.queued.disconnect(supervisor.wake)
        supervising.cancel()  # First, so that jobs and tools share one grace period.
        await asyncio.gather(runner.stop(), listeners.stop(), dispatcher.stop())
        await asyncio.gather(answer_waiting_callers(), end_turn_streams())
        # A commit may still come after the event loop has closed.
        writer.detach()
        deliveries_stored.disconnect(dispatcher.announce)
        for task in tasks:
            task.cancel()
        await asyncio.gather(asyncio.wait([supervising, *tasks]), reporter.flush())
        await asyncio.gather(runner.leave(), checks.leave())
        await in_pool(reconciler.stop)
