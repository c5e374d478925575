from agentserve import Approval, tool


@tool(needs_approval=Approval(groups=["finance"], editable=["cents"], count=2))
def payout(order: str, cents: int) -> int:
    """Pay a supplier."""
    return cents
