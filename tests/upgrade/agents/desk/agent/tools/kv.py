from agentserve import Context, tool


@tool
async def kv(ctx: Context, own: str = "", shared: str = "") -> list:
    """Store what is given, and return what is stored."""
    if own:
        await ctx.kv.set("value", own)
    if shared:
        await ctx.kv.shared.set("value", shared)
    return [await ctx.kv.get("value"), await ctx.kv.shared.get("value")]
