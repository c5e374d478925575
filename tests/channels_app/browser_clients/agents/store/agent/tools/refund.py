from agentserve import Context, tool

from ..lib import ledger


@tool(needs_approval=True)
def refund(ctx: Context, order: str, cents: int) -> dict:
    """Return money, once a member of staff agrees."""
    return ledger.record(ctx, order, cents=cents)
