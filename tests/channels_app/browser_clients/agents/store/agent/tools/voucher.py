from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(wait=False))
def voucher(ctx: Context, order: str) -> dict:
    """Issue a voucher, while the conversation goes on."""
    return ledger.record(ctx, order)
