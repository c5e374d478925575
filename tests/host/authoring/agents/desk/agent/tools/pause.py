from agentserve import tool


@tool(timeout=1)
def pause(cents: int) -> int:
    """Stop at a breakpoint."""
    breakpoint()
    total = cents + 1
    return total
