from agentserve import tool

from ..lib.world import record


@tool(needs_approval=True)
def refund(order: str) -> str:
    """Return the money."""
    record(order)
    return "Refunded."
