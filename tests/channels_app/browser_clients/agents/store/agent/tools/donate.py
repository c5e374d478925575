from typing import Annotated

from pydantic import Field

from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(by="user", editable=["cents"], describe="Give {cents} cents."))
def donate(ctx: Context, order: str, cents: Annotated[int, Field(gt=0)]) -> dict:
    """Give to charity."""
    return ledger.record(ctx, order, cents=cents)
