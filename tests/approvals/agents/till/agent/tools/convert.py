from decimal import Decimal
from typing import Annotated
from uuid import uuid4

from pydantic import AfterValidator, Field

from agentserve import Approval, Context, tool

from ..lib import ledger

POLICY = Approval(
    when=lambda ctx, input: not isinstance(input["rate"], Decimal) or input["rate"] > 1,
    editable=["rate", "dollars", "code"],
)


@tool(needs_approval=POLICY)
def convert(
    ctx: Context,
    order: str,
    rate: Decimal,
    dollars: Annotated[int, AfterValidator(lambda dollars: dollars * 100)],
    code: Annotated[str, AfterValidator(str.upper)],
    key: str = Field(default_factory=lambda: uuid4().hex),
) -> dict:
    """Its validators change what they are given."""
    return ledger.record(ctx, order, rate=str(rate), cents=dollars, code=code, key=key)
