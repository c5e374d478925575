from agentserve import Approval, Context, tool

from ..lib.ledger import act


@tool(needs_approval=Approval(groups=["finance"], editable=["cents"], wait=False))
async def write_off(ctx: Context, tag: str, seconds: float, cents: int = 900) -> str:
    """Write a debt off if finance agrees, while the conversation goes on."""
    return await act(ctx, tag, seconds, cents)
