from agentserve import Context, tool


@tool(effect="read")
def lookup(ctx: Context, order: str) -> dict:
    """Find an order."""
    return {"shelf": f"shelf-of-{order}", "user": ctx.user and ctx.user.id}
