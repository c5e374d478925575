"""Builds what a turn needs, both in a node and in the job of a cloud turn.

The imports inside functions put off the cost of Slack, GitHub and the cloud until their use.
"""

import asyncio
from functools import partial

from agentserve import Context
from agentserve.loader import Project
from agentserve.memory.store import DatabaseKvStore
from agentserve.telemetry.reporter import around_call
from channels_app.schedules.reminders import DatabaseReminderStore
from sessions.lifecycle.queue import Claim
from sessions.turns.services import Services

# What a job cluster imports once, if it runs cloud turns.
CLOUD_JOB_MODULES = (__name__, "agentserve.cloud.job")


def build_services() -> Services:
    return Services(
        open_store=DatabaseKvStore,
        context_parts={
            "reminders": lambda project, ctx: DatabaseReminderStore(project.slug, ctx.session),
            "slack": _slack,
            "github": _github,
            "checkout": _checkout,
        },
        around_call=around_call,
    )


async def run_in_cloud(claim: Claim, services: Services) -> None:
    """The node's side of a cloud turn. It queues `cloud_job`, and follows it."""
    from agentserve.cloud import dispatch

    await dispatch.run(claim, services, cloud_job)


def cloud_job(socket: str) -> None:
    from agentserve.cloud import job

    # Not asyncio.run, which would wait for a task or a thread that ignores its cancellation.
    asyncio.new_event_loop().run_until_complete(job.run_turn(socket, build_services()))


def _slack(project: Project, ctx: Context) -> object:
    from channels_app.slack.poster import SlackPoster

    return SlackPoster(project, ctx)


def _github(project: Project, ctx: Context) -> object:
    from channels_app.github.clients import client_for

    return client_for(project, ctx)


def _checkout(project: Project, ctx: Context) -> object:
    from agentserve.cloud.checkouts import find_checkout

    return partial(find_checkout, project, ctx)
