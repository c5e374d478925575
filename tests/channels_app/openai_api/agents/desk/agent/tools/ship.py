from agentserve import tool

from ..lib import ledger


@tool
def ship(order: str) -> dict:
    """Send an order."""
    return ledger.record("ship", order)
