from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(editable=["cents"], count=2))
async def payout(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Pay a supplier, if two people agree."""
    return await act(ctx, tag, seconds, cents)
