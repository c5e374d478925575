from agentserve import GitHubChannel

channel = GitHubChannel(banner=True, check_run="Herald", bots=["helper"], commenters="anyone")


@channel.on_pull_request()
@channel.on_comment("*")
async def work(ctx, event):
    await ctx.send("Work on it.")
