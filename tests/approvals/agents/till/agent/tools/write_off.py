from typing import Annotated

from pydantic import Field

from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(needs_approval=Approval(groups=["auditors"]))
def write_off(ctx: Context, order: str, cents: Annotated[int, Field(gt=0)]) -> dict:
    """Write a debt off. Its group does not exist."""
    return ledger.record(ctx, order, cents=cents)
