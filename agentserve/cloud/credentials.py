"""Chooses the credential for a repository: a secret of the agent, or its GitHub account."""

from urllib.parse import urlsplit

from agentserve.harness.git import Remote, login_for
from agentserve.integrations.github import access
from agentserve.integrations.github.errors import GitHubError, NoCredentials
from agentserve.loader import Project
from agentserve.sdk.cloud import Repo
from agentserve.sdk.context import Context
from agentserve.sdk.tools.decorator import ToolError

_NO_SECRET = "If it is private, name a secret in Repo(secret=...)."


async def remote_for(project: Project, repo: Repo, ctx: Context, *, writes: bool) -> Remote:
    if repo.secret:
        if not (credential := project.env.get(repo.secret, "").strip()):
            advice = "Set it in the admin, the environment or .env."
            raise ToolError(f"The secret {repo.secret} for {repo.url} is not set. {advice}")
        if not credential.isprintable():
            raise ToolError(f"The secret {repo.secret} must be a token or user:password, one line.")
        return Remote(repo.url, login_for(repo.url, credential))
    if not repo.url.startswith(("https://", "http://")):
        return Remote(repo.url)
    try:
        return await _on_github(repo.url, ctx, writes)
    except NoCredentials:
        return Remote(repo.url, note=_NO_SECRET)
    except GitHubError as error:
        # A public repository can be read all the same.
        return Remote(repo.url, note=str(error))


async def _on_github(url: str, ctx: Context, writes: bool) -> Remote:
    from agentserve.integrations.github.accounts import host_of

    address, api_url = urlsplit(url), ctx.github.account.api_url
    repository = address.path.strip("/").removesuffix(".git")
    origin = address.scheme, address.netloc.rpartition("@")[2].lower()
    if origin != (urlsplit(api_url).scheme, host_of(api_url)):
        raise NoCredentials(url)
    if not access.REPOSITORY.fullmatch(repository):
        raise NoCredentials(url)
    github = ctx.github.within(repository)
    if writes and github.permissions.get("contents") != "write":
        advice = 'Set GitHubChannel(permissions="contents-write"), or Repo(secret=...).'
        raise ToolError(f"The agent's GitHub permissions do not let it push. {advice}")
    return Remote(url, ("x-access-token", await github.token()))
