from agentserve import tool

from ..lib import ledger


@tool(needs_approval=True)
def refund(order: str) -> dict:
    """Return an order's money."""
    return ledger.record("refund", order)
