from agentserve import Context, tool


@tool(effect="read")
async def show_state(ctx: Context) -> dict:
    """Give the turn's state."""
    return dict(ctx.state)
