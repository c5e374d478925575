from agentserve import GitHubChannel, GitHubContext, PullRequestEvent, Skip

MAX_DIFF_CHARS = 100_000

channel = GitHubChannel(
    permissions={"contents": "read", "members": "read", "pull_requests": "write"},
    # Polling cannot tell who pushed, and `approve` has to know.
    poll=False,
)


@channel.on_pull_request()
async def review(ctx: GitHubContext, event: PullRequestEvent) -> None:
    number = event.pull_request.number
    if not await ctx.github.can_write(event.sender.login):
        raise Skip(f"{event.sender.login} has no write access, and so owns nothing.")
    if len(diff := await ctx.github.diff(number)) > MAX_DIFF_CHARS:
        raise Skip("The diff is too large to read, so a person has to review it.")
    # Deliveries can be late. Asked after the diff, this also says whose diff that was.
    pull = await ctx.github.get(f"pulls/{number}")
    if pull["draft"] or pull["state"] != "open":
        raise Skip("It is a draft, or closed.")
    if (commit := pull["head"]["sha"]) != event.head_sha:
        raise Skip("A later push has replaced this one.")
    file = f"{commit[:12]}.diff"
    await ctx.send(
        f"Review this pull request. Its diff is in {file}.",
        state={"base": pull["base"]["ref"]},
        workspace_files={file: diff},
        when_busy="interrupt",
    )
