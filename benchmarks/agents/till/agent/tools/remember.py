from typing import Any

from agentserve import Context, tool

from ..lib.ledger import act


@tool(idempotent=True)
async def remember(ctx: Context, tag: str, seconds: float) -> dict[str, Any]:
    """Keep a note about the customer, and list their notes."""
    await ctx.kv.set(tag, ctx.session.sender)
    await act(ctx, tag, seconds)
    return await ctx.kv.list(limit=20)
