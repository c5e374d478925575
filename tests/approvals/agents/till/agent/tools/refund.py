from typing import Annotated

from pydantic import Field

from agentserve import Approval, Context, tool

from ..lib import ledger


@tool(
    needs_approval=Approval(
        when=lambda ctx, input: input["cents"] > 100,
        groups=["finance"],
        editable=["cents"],
        describe=lambda ctx, input: f"Refund {input['cents']} of 1200.",
    )
)
def refund(ctx: Context, order: str, cents: Annotated[int, Field(gt=0)]) -> dict:
    """Return money for a paid order."""
    return ledger.record(ctx, order, cents=cents)
