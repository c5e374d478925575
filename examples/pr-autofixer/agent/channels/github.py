from agentserve import CheckRunEvent, Cloud, GitHubChannel, GitHubContext, Repo, Skip

from ..lib.failures import failure_of
from ..lib.repositories import URLS, YOURS

channel = GitHubChannel(
    repositories=list(YOURS), permissions="contents-write", replies=True, banner=True
)


@channel.on_check_run()
async def fix(ctx: GitHubContext, event: CheckRunEvent) -> None:
    run, pull, repository = event.check_run, event.thread, event.repository
    if run.conclusion != "failure":
        raise Skip("The check did not fail.")
    # A fork's branch may have the name of one of ours, which a push would then change.
    if not (pull and pull.head.repo and pull.head.repo["id"] == repository.model_dump()["id"]):
        raise Skip("It has no pull request, or one from a fork.")
    if pull.head.ref == repository.default_branch:
        raise Skip("A fix would go straight to the default branch.")
    if pull.head.sha != run.head_sha:
        raise Skip("A later push has replaced the commit that failed.")
    # A session keeps its checkout, so each commit needs its own.
    key = f"{repository.full_name}#{pull.number}@{run.head_sha}".lower()
    if await ctx.find(key):
        raise Skip("This commit has had its attempt.")
    await ctx.send(
        "A check has failed on this pull request. Fix it.",
        context={"failure": await failure_of(ctx, event)},
        key=key,
        state={"branch": pull.head.ref},
        cloud=Cloud(repos=[Repo(URLS[repository.full_name.lower()], run.head_sha)]),
    )
