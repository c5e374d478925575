from agentserve import Approval, tool


@tool(needs_approval=Approval(wait=False))
def release() -> str:
    """Ask a person, and go on."""
    return "released"
