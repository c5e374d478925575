from agentserve import GitHubChannel, GitHubContext, PullRequestEvent, Skip

channel = GitHubChannel(
    permissions={"contents": "read", "pull_requests": "read", "issues": "write"},
    # A bot's events are dropped unless it is named, so add any other that merges for you.
    bots=["github-merge-queue", "mergify"],
)


@channel.on_pull_request("closed")
async def record(ctx: GitHubContext, event: PullRequestEvent) -> None:
    pull, repository = event.pull_request, event.repository
    if not pull.merged:
        raise Skip("It was closed without being merged.")
    if not (pull.base and pull.base.ref == repository.default_branch):
        raise Skip("It was not merged into the default branch.")
    await ctx.send(
        "This pull request was merged. Its diff is in changes.diff. Bring the wiki up to date.",
        context={"description": pull.body},
        workspace_files={"changes.diff": await ctx.github.diff(pull.number)},
        state={"merged": {"pull": f"{repository.full_name}#{pull.number}", "url": pull.html_url}},
    )
