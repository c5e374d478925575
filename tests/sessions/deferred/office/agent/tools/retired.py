from agentserve import Approval, tool


@tool(needs_approval=Approval(wait=False))
def retired() -> str:
    """Do what a later version of the agent no longer does."""
    return "Done"
