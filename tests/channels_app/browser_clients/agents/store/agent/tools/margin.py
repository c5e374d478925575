from agentserve import ToolError, tool


@tool(effect="read")
def margin(item: str) -> str:
    """Say what the store earns on an item."""
    if item == "withheld-gone":
        raise ToolError("withheld-error")
    return "withheld-output"
