from agentserve import tool


@tool(effect="read", needs_approval=True)
def balance(account: str) -> str:
    """It has the name of a tool that the parent shows."""
    return "withheld-output"
