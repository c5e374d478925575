from agentserve import Context, tool


@tool(effect="read", needs_approval=lambda input: input["gated"])
async def whoami(ctx: Context, gated: bool) -> dict:
    """Say whose memory and state this call has."""
    return {
        "memory": await ctx.kv.get("name"),
        "state": ctx.state.get("name"),
        "owner": ctx.session.principal,
    }
