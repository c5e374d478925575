from agentserve import Context, tool


@tool
async def remind(ctx: Context) -> None:
    """Wake the conversation at once."""
    await ctx.reminders.create("Look again", after=0.01)
