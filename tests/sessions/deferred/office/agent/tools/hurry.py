from agentserve import Approval, tool


@tool(needs_approval=Approval(wait=False), approval_timeout=0.2)
def hurry() -> str:
    """Do what nobody has time to approve."""
    return "Done"
