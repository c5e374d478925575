from agentserve import Context, File, tool


@tool(effect="read")
async def frame(ctx: Context) -> File:
    """Put brackets around the only file."""
    [only] = await ctx.files.list()
    return File(b"[%s]" % (await ctx.files.get(only.id)).data, "framed.txt")
