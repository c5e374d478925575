from agentserve import tool


@tool(timeout=1)
async def pause_loop(cents: int) -> int:
    """Stop the loop at a breakpoint."""
    breakpoint()
    total = cents + 1
    return total
