from typing import Annotated

from pydantic import Field

from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(groups=["finance"]), approval_timeout=0.05)
def voucher(ctx: Context, order: str, cents: Annotated[int, Field(gt=0)]) -> dict:
    """Give a voucher, whose request expires at once."""
    return ledger.record(ctx, order, cents=cents)
