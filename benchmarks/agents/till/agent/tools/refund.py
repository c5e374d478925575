from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(editable=["cents"]))
async def refund(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Return money."""
    return await act(ctx, tag, seconds, cents)
