from agentserve import Context, tool


@tool(effect="read")
async def risk(account: str, ctx: Context) -> str:
    """Score an account. withheld-description"""
    await ctx.progress("withheld-progress")
    if account.endswith("unknown"):
        raise LookupError("withheld-error")
    return "withheld-output"
