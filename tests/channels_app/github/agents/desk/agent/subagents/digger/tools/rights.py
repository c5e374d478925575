from agentserve import Context, tool


@tool(effect="read")
def rights(ctx: Context) -> list:
    """Say where this agent is, and what it may do to the code there."""
    return [ctx.github.repository, ctx.github.permissions["contents"]]
