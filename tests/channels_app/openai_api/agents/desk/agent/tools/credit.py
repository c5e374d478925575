from agentserve import Approval, tool

from ..lib import ledger


@tool(needs_approval=Approval(wait=False))
def credit(order: str) -> dict:
    """Give credit for an order."""
    return ledger.record("credit", order)
