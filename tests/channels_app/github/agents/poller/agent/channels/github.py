from agentserve import GitHubChannel

channel = GitHubChannel(poll_interval=0.2)


@channel.on_pull_request("opened")
async def hear(ctx, event):
    await ctx.note("title", event.pull_request.title)
