from agentserve import tool


@tool(needs_approval=True)
def transfer(to: str) -> str:
    """Send money."""
    return "withheld-output"
