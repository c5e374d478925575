from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(editable=["cents"], count=2, wait=False))
async def transfer(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Move money if two people agree, while the conversation goes on."""
    return await act(ctx, tag, seconds, cents)
