from agentserve import Context, tool


@tool(effect="read")
def customer(ctx: Context) -> str:
    """Say whom the channel speaks for."""
    return ctx.state["customer"]
