from agentserve import Context, tool


@tool(needs_approval=True)
def pay(ctx: Context) -> str:
    """Pay the amount on the invoice."""
    return (ctx.workspace / "invoice").read_text()
