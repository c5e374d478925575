from agentserve import Context, tool


@tool(effect="read")
def variant(ctx: Context):
    """Name this session's variant."""
    return {"concise": ctx.session.abs["concise"]}
