from agentserve import Approval, tool

from ..lib import ledger


@tool(needs_approval=Approval(by="user"))
def cancel(order: str) -> dict:
    """Cancel an order."""
    return ledger.record("cancel", order)
