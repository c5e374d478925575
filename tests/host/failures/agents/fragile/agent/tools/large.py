from agentserve import Context, tool

from ..lib.large import made


@tool(effect="read")
async def large(ctx: Context, kind: str, ending: str = "", aloud: bool = False):
    """Return 50 MB, or say them."""
    if not aloud:
        return made(kind, ending)
    text = made(kind, ending)
    await ctx.progress(text)
    ctx.log.info(text)
    print(text)
    return "said"
