from agentserve import tool

from ..lib import world


@tool(needs_approval=True)
def refund(order: str, cents: int = 500) -> str:
    """Return money for an order."""
    world.record("refund", f"{order} {cents}")
    return "refunded"
