from agentserve import tool


@tool(effect="read")
def plain_echo(text: str) -> str:
    """Return the text."""
    return text
