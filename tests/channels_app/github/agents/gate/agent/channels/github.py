from agentserve import GitHubChannel

channel = GitHubChannel(status="gate", permissions={"statuses": "write"})


@channel.on_pull_request()
async def judge(ctx, event):
    await ctx.send("Judge it.")
