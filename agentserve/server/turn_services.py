"""Builds what a turn needs from the parts that come after `sessions`.

The imports inside functions put off the cost of Slack, GitHub and the cloud until their use.
"""

from contextlib import suppress
from functools import partial

from agentserve import Context
from agentserve.host.calls import GitHubScope
from agentserve.integrations.github import access
from agentserve.integrations.github.errors import GitHubError
from agentserve.knowledge.corpus import Corpus
from agentserve.knowledge.search import search
from agentserve.loader import Project
from agentserve.memory.store import DatabaseKvStore
from agentserve.sdk.environment import Environment
from agentserve.telemetry.reporter import around_call
from agentserve.web.errors import Refusal
from channels_app.schedules.reminders import DatabaseReminderStore
from sessions.attachments.session_files import SessionFileSource
from sessions.turns.journal import Journal
from sessions.turns.services import Services


def build_services() -> Services:
    return Services(
        open_store=DatabaseKvStore,
        context_parts={
            "reminders": lambda project, ctx: DatabaseReminderStore(project.slug, ctx.session),
            "files": lambda project, ctx: SessionFileSource(
                project.slug, ctx.session.id, ctx.call_id
            ),
            "knowledge": lambda project, ctx: partial(search, Corpus.of_project(project)),
            "shell": lambda project, ctx: partial(project.bash.run_for_code, ctx),
            "slack": _slack,
            "github": _github,
            "github_scope": _github_scope,
            "checkout": _checkout,
        },
        around_call=around_call,
        prepare_turn=_prepare_turn,
    )


async def _prepare_turn(journal: Journal, services: Services) -> Project:
    if journal.claim.top.agent.runtime != "cloud":
        return journal.claim.project
    from agentserve.cloud.turn_start import check_out

    return await check_out(journal, services)


def _slack(project: Project, ctx: Context) -> object:
    from channels_app.slack.poster import SlackPoster

    return SlackPoster(project, ctx)


def _github(project: Project, ctx: Context) -> object:
    from channels_app.github.clients import client_for

    return client_for(project, ctx)


def _github_scope(project: Project, ctx: Context) -> GitHubScope | None:
    """None stands for the defaults, so that a call which has no use for GitHub pays nothing."""
    may_have_channel = project.subagent or any(
        c.kind == "github" for c in project.channels.values()
    )
    listed = access.REPOSITORIES in Environment.of(project.env).for_server([access.REPOSITORIES])
    if may_have_channel or "repository" in ctx.state or listed:
        with suppress(GitHubError, Refusal):  # A request raises it again.
            return GitHubScope(ctx.github.repository, ctx.github.permissions)
    return None


def _checkout(project: Project, ctx: Context) -> object:
    from agentserve.cloud.checkouts import find_checkout

    return partial(find_checkout, project, ctx)
