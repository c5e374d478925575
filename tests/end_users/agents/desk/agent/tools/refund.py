from agentserve import Context, tool


@tool(effect="write", needs_approval=True)
def refund(order: str, ctx: Context) -> dict:
    """Refund an order."""
    return {"order": order, "to": ctx.user and ctx.user.id, "name": ctx.user and ctx.user.name}
