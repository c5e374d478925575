from agentserve import tool


@tool(effect="read", show_user=True)
def stock(item: str) -> dict:
    """Count an item."""
    return {"left": 3}
