from typing import Annotated

from pydantic import Field

from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(groups=["finance"], editable=["cents"], count=2))
def payout(ctx: Context, order: str, cents: Annotated[int, Field(gt=0)]) -> dict:
    """Pay a supplier."""
    return ledger.record(ctx, order, cents=cents)
