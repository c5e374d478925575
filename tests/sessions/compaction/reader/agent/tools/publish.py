from agentserve import tool


@tool(needs_approval=True)
async def publish() -> str:
    """Publish the notes."""
    return "published"
