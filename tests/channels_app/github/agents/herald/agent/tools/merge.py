from agentserve import tool


@tool(needs_approval=True)
def merge() -> str:
    """Wait for a person."""
    return "merged"
