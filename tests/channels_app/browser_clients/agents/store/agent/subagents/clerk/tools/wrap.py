from agentserve import Approval, tool


@tool(needs_approval=Approval(by="user"))
def wrap(order: str) -> str:
    """Wrap an order as a gift."""
    return "Wrapped."
