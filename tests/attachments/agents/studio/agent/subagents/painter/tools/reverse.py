from agentserve import Context, File, tool


@tool(effect="read")
async def reverse(ctx: Context) -> File:
    """Reverse the latest file."""
    return File((await ctx.files.get()).data[::-1], "reversed.txt")
