from agentserve import Context, ToolError, tool


@tool(effect="read", show_user=True, needs_approval=lambda input: input["account"] == "joint")
async def balance(account: str, ctx: Context) -> dict:
    """Read an account's balance."""
    await ctx.progress("Counting")
    if account == "unknown":
        raise ToolError("withheld-error")
    return {"cents": 1200}
