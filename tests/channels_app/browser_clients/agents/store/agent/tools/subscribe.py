from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(by="user", wait=False))
def subscribe(ctx: Context, order: str) -> dict:
    """Repeat an order each month, once the customer gets round to confirming it."""
    return ledger.record(ctx, order)
