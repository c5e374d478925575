from agentserve import Context, File, tool

from ..lib import ledger


@tool
def receipt(ctx: Context, order: str) -> File:
    """Issue a receipt."""
    ledger.record(ctx, order)
    return File(b"Paid.", name="receipt.txt")
