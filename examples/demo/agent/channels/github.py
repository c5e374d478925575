from agentserve import (
    Cloud,
    CommentEvent,
    GitHubChannel,
    GitHubContext,
    PullRequestEvent,
    Repo,
    Skip,
)

from ..lib.apps import APPS, YOURS

MAX_DIFF_CHARS, MAX_DESCRIPTION_CHARS = 30_000, 4000

channel = GitHubChannel(
    repositories=list(YOURS),
    # The recording is stored in the repository.
    permissions={"contents": "write", "pull_requests": "write", "issues": "read"},
    mention="/demo",
    banner=True,
)


@channel.on_pull_request("opened", "ready_for_review")
async def opened(ctx: GitHubContext, event: PullRequestEvent) -> None:
    if event.pull_request.draft:
        raise Skip("It is a draft.")
    # Or anyone could have pictures of their choice stored in your repository.
    if not await ctx.github.can_write(event.sender.login):
        raise Skip(f"{event.sender.login} has no write access. A writer can comment /demo.")
    await begin(ctx, "Show what this pull request changes.")


@channel.on_comment()
async def asked(ctx: GitHubContext, event: CommentEvent) -> None:
    """Only the comments of people with write access get here."""
    if not event.on_pull_request:
        raise Skip("It is an issue.")
    await begin(ctx, f"Show what this pull request changes. A writer asks: {event.comment.body}")


async def begin(ctx: GitHubContext, message: str) -> None:
    repository, number = ctx.state["repository"].lower(), ctx.state["number"]
    pull = await ctx.github.get(f"pulls/{number}")
    if pull["state"] != "open":
        raise Skip("It is closed.")
    commit, diff = pull["head"]["sha"], await ctx.github.diff(number)
    if len(diff) > MAX_DIFF_CHARS:
        diff = f"{diff[:MAX_DIFF_CHARS]}\n[The rest is left out]"
    await ctx.send(
        message,
        context={"description": (pull["body"] or "")[:MAX_DESCRIPTION_CHARS], "diff": diff},
        # A session keeps its checkout, so each commit needs its own.
        key=f"{repository}#{number}@{commit}",
        state={"commit": commit},
        cloud=Cloud(repos=[Repo(APPS[repository].url, commit)]),
    )
