"""Makes `ctx.github` for an agent."""

from collections.abc import Mapping
from functools import reduce

from agentserve.catalog import catalog
from agentserve.hosted_providers import origin
from agentserve.integrations.github import access, saved_answers
from agentserve.integrations.github.errors import GitHubError
from agentserve.loader import Project
from agentserve.sdk.context import Context
from agentserve.sdk.environment import Environment
from agentserve.sdk.github.channel import GitHubChannel
from agentserve.sdk.github.client import GitHub
from agentserve.secrets.store import secret_store


def client_for(project: Project, ctx: Context) -> GitHub:
    """Outside a GitHub channel's own sessions, it may do what all of the agent's channels may."""
    # A subagent has no channels, and must not get more than its parent has.
    top = catalog.get(project.slug).loaded() if project.subagent else project
    channels = {k: each for k, each in top.channels.items() if isinstance(each, GitHubChannel)}
    own = channels.get(getattr(ctx, "channel_id", "") or ctx.session.channel)
    deciding = [own] if own else list(channels.values()) or [GitHubChannel()]
    env = environment(top, deciding[0])
    allowed = (access.spelled_out(each.settings.permissions) for each in deciding)
    repository, offline = ctx.state.get("repository"), None
    if ctx.session.eval and (answers := ctx.state.get(saved_answers.STATE_KEY)):
        env, offline = saved_answers.ENV, saved_answers.http_for(answers, repository)
    github = GitHub(
        env,
        lambda: offline or ctx.http,
        permissions=reduce(access.narrowed, allowed),  # type: ignore[arg-type]
        dry_run=ctx.session.dry_run,
    )
    github.keeps_token = bool(project.confinement) and access.TOKEN not in list(ctx.secrets)
    if not (isinstance(repository, str) and access.REPOSITORY.fullmatch(repository)):
        listed = deciding[0].settings.allowlist(env) or ()
        repository = listed[0] if len(listed) == 1 and not listed[0].endswith("*") else None
    return github.within(repository) if repository else github


def environment(project: Project, channel: GitHubChannel) -> Mapping[str, str]:
    if not channel.settings.api_url and access.API_URL in secret_store.for_agent(project.slug):
        # Whoever may store a secret cannot read one, and must not have the token sent to them.
        raise GitHubError(
            f"{access.API_URL} decides where the token goes, so it cannot be a stored secret. "
            "Unset it, and give it in the server's environment or as GitHubChannel(api_url=...)."
        )
    if not channel.settings.api_url and (name := _withheld_from_dotenv(project)):
        raise GitHubError(
            f"The server's {name} is not sent to the {access.API_URL} in the agent's .env. "
            "Set the two in the same place."
        )
    return channel.environment(project.env)


def _withheld_from_dotenv(project: Project) -> str | None:
    """Name a credential of the whole server that would go to a host which only `.env` names."""
    env = Environment.of(project.env)
    url = env.files.get(access.API_URL, "").strip()
    if not url or access.API_URL in env.process or origin(url) == origin(access.PUBLIC_API):
        return None
    for name in (access.APP_KEY, access.TOKEN):
        is_the_servers = name in env.stored or env.process.get(name)
        if is_the_servers and (project.slug, name) not in secret_store.values:
            return name
    return None
