from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(editable=["cents"], wait=False))
async def credit(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Give store credit, while the conversation goes on."""
    return await act(ctx, tag, seconds, cents)
