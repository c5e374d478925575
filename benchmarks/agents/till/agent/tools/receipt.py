import hashlib

from agentserve import Context, File, tool

from ..lib.ledger import act


@tool(effect="read")
async def receipt(ctx: Context, tag: str, seconds: float) -> File:
    """Print a receipt."""
    await act(ctx, tag, seconds)
    return File(hashlib.shake_128(tag.encode()).hexdigest(1000).encode(), name="receipt.txt")
