from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(groups=["finance"], editable=["cents"], count=2))
async def waive(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Waive a fee, if two people in finance agree."""
    return await act(ctx, tag, seconds, cents)
