from agentserve import Approval, tool


@tool(needs_approval=Approval(wait=False))
def credit() -> str:
    """Give store credit."""
    return "Credited"
